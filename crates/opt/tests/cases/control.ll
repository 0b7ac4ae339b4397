;; a branch proves a later one: simplify
; lacks: call void
define void @f(i32 %x) {
  %small = icmp ult i32 %x, 10
  br i1 %small, label %inner, label %done
inner:
  %large = icmp sgt i32 %x, 20
  br i1 %large, label %bad, label %done
bad:
  call void @llvm.trap()
  br label %done
done:
  ret void
}

;; two tests become a range, and the branch a select: O2
; has: add i32 %c, -48
; has: icmp ult
; lacks: br i1
define i32 @f(i32 %c) {
entry:
  %low = icmp sge i32 %c, 48
  br i1 %low, label %second, label %done
second:
  %high = icmp sle i32 %c, 57
  br i1 %high, label %digit, label %done
digit:
  br label %done
done:
  %r = phi i32 [ 5, %entry ], [ 5, %second ], [ 9, %digit ]
  ret i32 %r
}

;; a division that can trap stays behind its guard: O2
; has: br i1
; has: sdiv
define i32 @f(i32 %x, i32 %y) {
entry:
  %zero = icmp eq i32 %y, 0
  br i1 %zero, label %done, label %divide
divide:
  %q = sdiv i32 %x, %y
  br label %done
done:
  %r = phi i32 [ 0, %entry ], [ %q, %divide ]
  ret i32 %r
}

;; a switch of constants becomes a table: O2
; has: [4 x i8] c"\07\01\09\04"
; lacks: switch i32
define i32 @f(i32 %x) {
entry:
  switch i32 %x, label %done [ i32 1, label %a  i32 2, label %b  i32 3, label %c  i32 4, label %d ]
a:
  br label %done
b:
  br label %done
c:
  br label %done
d:
  br label %done
done:
  %r = phi i32 [ 0, %entry ], [ 7, %a ], [ 1, %b ], [ 9, %c ], [ 4, %d ]
  ret i32 %r
}

;; a flag is threaded away: jump-threading,clean-cfg,dce
; lacks: phi
declare void @a()
declare void @b()
define void @f(i1 %c) {
entry:
  br i1 %c, label %set, label %test
set:
  call void @a()
  br label %test
test:
  %flag = phi i1 [ true, %set ], [ false, %entry ]
  br i1 %flag, label %then, label %done
then:
  call void @b()
  br label %done
done:
  ret void
}

;; an expectation follows its branch when that is inverted: O2
; has: br i1 %c, label %usual, label %rare
; has: !"branch_weights", i32 2000, i32 1
declare void @a()
declare void @b()
define void @f(i1 %c) {
  %not = xor i1 %c, true
  %hinted = call i1 @llvm.expect.i1(i1 %not, i1 false)
  br i1 %hinted, label %rare, label %usual
rare:
  call void @a()
  ret void
usual:
  call void @b()
  ret void
}

;; a block whose address is taken survives: O2
; has: blockaddress(@f, %label)
; has: label:
define ptr @f() {
  ret ptr blockaddress(@f, %label)
label:
  ret ptr null
}

;; a filling loop becomes memset: O2
; has: @llvm.memset
; lacks: store
define void @f(ptr %p, i32 %n) {
entry:
  br label %test
test:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %more = icmp slt i32 %i, %n
  br i1 %more, label %body, label %done
body:
  %at = getelementptr inbounds i32, ptr %p, i32 %i
  store i32 0, ptr %at
  %next = add nsw i32 %i, 1
  br label %test
done:
  ret void
}

;; memset itself does not call memset: O2
; lacks: @llvm.memset
define void @memset(ptr %p, i64 %n) {
entry:
  br label %body
body:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %at = getelementptr i8, ptr %p, i64 %i
  store i8 0, ptr %at
  %next = add i64 %i, 1
  %more = icmp ne i64 %next, %n
  br i1 %more, label %body, label %done
done:
  ret void
}

;; a conditional store to shared memory stays in its loop: loop-simplify,licm
; has: then:
; has: store i32
; has: latch:
@total = global i32 0, align 4
define void @f(i32 %n, i1 %c) {
entry:
  br label %body
body:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  br i1 %c, label %then, label %latch
then:
  store i32 %i, ptr @total
  br label %latch
latch:
  %next = add i32 %i, 1
  %more = icmp ne i32 %next, %n
  br i1 %more, label %body, label %done
done:
  ret void
}

;; a loop that may not end stays: O2
; has: br i1
define void @f(i32 %x) {
entry:
  br label %body
body:
  %i = phi i32 [ %x, %entry ], [ %next, %body ]
  %next = mul i32 %i, 3
  %more = icmp ne i32 %next, 1
  br i1 %more, label %body, label %done
done:
  ret void
}

;; a short loop is unrolled and folded: O2
; has: ret i32 81
define i32 @f() {
entry:
  br label %body
body:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %power = phi i32 [ 1, %entry ], [ %tripled, %body ]
  %tripled = mul i32 %power, 3
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, 4
  br i1 %more, label %body, label %done
done:
  ret i32 %tripled
}

;; a test that does not change leaves the loop: loop-simplify,loop-unswitch,clean-cfg
; has: br i1 %c
; has: phi i32
; has: phi i32
define void @f(ptr %p, i32 %n, i1 noundef %c) {
entry:
  br label %body
body:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  br i1 %c, label %then, label %latch
then:
  store volatile i32 %i, ptr %p
  br label %latch
latch:
  %next = add i32 %i, 1
  %more = icmp ne i32 %next, %n
  br i1 %more, label %body, label %done
done:
  ret void
}

;; an invariant in the header is not duplicated by rotation: loop-simplify,loop-rotate,clean-cfg
; has: %product = mul
; lacks: phi i64
declare void @use(i64)
define void @f(i32 %n, i64 %x) {
entry:
  br label %test
test:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %product = mul i64 %x, %x
  %more = icmp slt i32 %i, %n
  br i1 %more, label %body, label %done
body:
  call void @use(i64 %product)
  %next = add nsw i32 %i, 1
  br label %test
done:
  ret void
}

;; code sinks out of a loop: sink
; has: done:
; has: %r = mul
declare i1 @more()
define i32 @alone(i32 %x) {
entry:
  br label %body
body:
  %r = mul i32 %x, %x
  %again = call i1 @more()
  br i1 %again, label %body, label %done
done:
  ret i32 %r
}

;; code stays in a loop that threads may leave apart: sink
; has: %r = mul
; has: done:
target triple = "amdgcn-amd-amdhsa"
declare i1 @more()
define i32 @together(i32 %x) {
entry:
  br label %body
body:
  %r = mul i32 %x, %x
  %again = call i1 @more()
  br i1 %again, label %body, label %done
done:
  ret i32 %r
}

;; a flag that only a branch on itself could set stays clear: sccp
; has: ret i32 0
declare i1 @more()
define i32 @f() {
entry:
  br label %loop
loop:
  %flag = phi i32 [ 0, %entry ], [ %next, %latch ]
  %is_set = icmp ne i32 %flag, 0
  br i1 %is_set, label %set, label %latch
set:
  br label %latch
latch:
  %next = phi i32 [ 1, %set ], [ %flag, %loop ]
  %again = call i1 @more()
  br i1 %again, label %loop, label %done
done:
  ret i32 %next
}

;; every phi of a loop that is reached late is looked at again: sccp
; has: icmp slt i32 %j, 9
; has: ret i32 %sum
define i32 @f(i32 %x) {
entry:
  br label %first
first:
  %i = phi i32 [ 0, %entry ], [ %i1, %first ]
  %i1 = add i32 %i, 1
  %again = icmp slt i32 %i1, 5
  br i1 %again, label %first, label %second
second:
  %j = phi i32 [ 0, %first ], [ %j1, %body ]
  %sum = phi i32 [ 0, %first ], [ %sum1, %body ]
  %more = icmp slt i32 %j, 9
  br i1 %more, label %body, label %done
body:
  %sum1 = add i32 %sum, %x
  %j1 = add i32 %j, 1
  br label %second
done:
  ret i32 %sum
}

;; an index below the lesser of two lengths is below each: gvn,clean-cfg
; lacks: call void @panic
declare void @panic()
define void @f(i64 %i, i64 %a, i64 %b) {
  %least = call i64 @llvm.umin.i64(i64 %a, i64 %b)
  %inside = icmp ult i64 %i, %least
  br i1 %inside, label %check, label %done
check:
  %half = lshr i64 %i, 1
  %fits = icmp ult i64 %half, %b
  br i1 %fits, label %done, label %fail
fail:
  call void @panic()
  br label %done
done:
  ret void
}

;; the index after one that is inside may be outside: gvn,clean-cfg
; has: call void @panic
declare void @panic()
define void @f(i64 %i, i64 %length) {
  %inside = icmp ult i64 %i, %length
  br i1 %inside, label %check, label %done
check:
  %next = add i64 %i, 1
  %fits = icmp ult i64 %next, %length
  br i1 %fits, label %done, label %fail
fail:
  call void @panic()
  br label %done
done:
  ret void
}

;; an inclusive range that ends below the limit needs no flag: inclusive-ranges,simplify,dce
; lacks: phi i1
; lacks: select
declare void @use(i8)
define void @f(i8 %n) {
entry:
  %end = lshr i8 %n, 1
  br label %header
header:
  %done = phi i1 [ false, %entry ], [ %done.next, %body ]
  %i = phi i8 [ 0, %entry ], [ %i.next, %body ]
  br i1 %done, label %exit, label %test
test:
  %within = icmp ule i8 %i, %end
  br i1 %within, label %body, label %exit
body:
  %before = icmp ult i8 %i, %end
  %stepped = add nuw i8 %i, 1
  %i.next = select i1 %before, i8 %stepped, i8 %i
  %done.next = select i1 %before, i1 %done, i1 true
  call void @use(i8 %i)
  br label %header
exit:
  ret void
}

;; an inclusive range that may end at the limit keeps its flag: inclusive-ranges,simplify,dce
; has: phi i1
declare void @use(i8)
define void @f(i8 %n) {
entry:
  %end = xor i8 %n, 1
  br label %header
header:
  %done = phi i1 [ false, %entry ], [ %done.next, %body ]
  %i = phi i8 [ 0, %entry ], [ %i.next, %body ]
  br i1 %done, label %exit, label %test
test:
  %within = icmp ule i8 %i, %end
  br i1 %within, label %body, label %exit
body:
  %before = icmp ult i8 %i, %end
  %stepped = add nuw i8 %i, 1
  %i.next = select i1 %before, i8 %stepped, i8 %i
  %done.next = select i1 %before, i1 %done, i1 true
  call void @use(i8 %i)
  br label %header
exit:
  ret void
}

;; an update of what was stored before needs no branch: unconditional-updates
; has: select i1 %less, i32 %x, i32 %old
declare void @unlock()
define void @f(ptr %a, i32 %x, i1 %again) {
entry:
  br label %loop
loop:
  %p = getelementptr i8, ptr %a, i32 %x
  store i32 9, ptr %p
  br label %test
test:
  %old = load i32, ptr %p
  %less = icmp slt i32 %x, %old
  br i1 %less, label %update, label %next
update:
  store i32 %x, ptr %p
  br label %next
next:
  br i1 %again, label %loop, label %exit
exit:
  ret void
}

;; an update of what was only read keeps its branch: unconditional-updates
; lacks: select
declare void @unlock()
define void @f(ptr %a, i32 %x, i1 %again) {
entry:
  br label %loop
loop:
  %p = getelementptr i8, ptr %a, i32 %x
  %seen = load i32, ptr %p
  br label %test
test:
  %old = load i32, ptr %p
  %less = icmp slt i32 %x, %old
  br i1 %less, label %update, label %next
update:
  store i32 %x, ptr %p
  br label %next
next:
  br i1 %again, label %loop, label %exit
exit:
  ret void
}

;; an update after a call keeps its branch: unconditional-updates
; lacks: select
declare void @unlock()
define void @f(ptr %a, i32 %x, i1 %again) {
entry:
  br label %loop
loop:
  %p = getelementptr i8, ptr %a, i32 %x
  store i32 9, ptr %p
  call void @unlock()
  br label %test
test:
  %old = load i32, ptr %p
  %less = icmp slt i32 %x, %old
  br i1 %less, label %update, label %next
update:
  store i32 %x, ptr %p
  br label %next
next:
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
