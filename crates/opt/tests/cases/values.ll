;; a copied structure becomes its fields: sroa,simplify
; has: ret double %y
; lacks: alloca
define double @f(i32 %x, double %y) {
  %a = alloca { i32, double }
  %b = alloca { i32, double }
  store i32 %x, ptr %a
  %ay = getelementptr i8, ptr %a, i64 8
  store double %y, ptr %ay
  call void @llvm.memcpy.p0.p0.i64(ptr %b, ptr %a, i64 16, i1 false)
  %by = getelementptr i8, ptr %b, i64 8
  %r = load double, ptr %by
  ret double %r
}

;; a union reads the high half of a double: sroa,simplify
; has: ret i32 1072693248
define i32 @f() {
  %u = alloca double
  store double 1.0, ptr %u
  %high = getelementptr i8, ptr %u, i64 4
  %r = load i32, ptr %high
  ret i32 %r
}

;; volatile and atomic accesses stay: O2
; has: store volatile i32 1
; has: load volatile i32
; has: load i32, ptr %p
; has: load atomic i32, ptr %flag acquire
; has: load i32, ptr %p
define i32 @f(ptr %p, ptr %flag) {
  %a = alloca i32
  store volatile i32 1, ptr %a
  %unused = load volatile i32, ptr %a
  %x = load i32, ptr %p
  %seen = load atomic i32, ptr %flag acquire, align 4
  %y = load i32, ptr %p
  %r = sub i32 %x, %y
  ret i32 %r
}

;; a load from a constant folds across members: simplify
; has: ret i16 770
@table = constant { i8, [3 x i8] } { i8 1, [3 x i8] c"\02\03\04" }
define i16 @f() {
  %r = load i16, ptr getelementptr (i8, ptr @table, i64 1)
  ret i16 %r
}

;; a weak constant may be replaced: O2
; has: load i32, ptr @value
@value = weak constant i32 1
define i32 @f() {
  %r = load i32, ptr @value
  ret i32 %r
}

;; floating point folds exactly and keeps signed zeros: simplify
; has: fadd double %x, 0.0
; has: 0x3FD3333333333334
define double @f(double %x) {
  %kept = fadd double %x, 0.0
  %sum = fadd double 0.1, 0.2
  %r = fmul double %kept, %sum
  ret double %r
}

;; bytes in big-endian order become one load: simplify
; has: load i16
; has: @llvm.bswap.i16
define i32 @f(ptr %p) {
  %q = getelementptr i8, ptr %p, i64 1
  %high = load i8, ptr %p
  %low = load i8, ptr %q
  %wide.high = zext i8 %high to i32
  %wide.low = zext i8 %low to i32
  %shifted = shl i32 %wide.high, 8
  %r = or i32 %shifted, %wide.low
  ret i32 %r
}

;; access types and noalias separate accesses: gvn
; has: ret i32 7
define i32 @f(ptr %p, ptr %q, ptr noalias %own) {
  store i32 7, ptr %p, !tbaa !3
  store float 0.0, ptr %q, !tbaa !4
  store i32 8, ptr %own, !tbaa !3
  %r = load i32, ptr %p, !tbaa !3
  ret i32 %r
}
!0 = !{!"char", !{!"root"}, i64 0}
!1 = !{!"int", !0, i64 0}
!2 = !{!"float", !0, i64 0}
!3 = !{!1, !1, i64 0}
!4 = !{!2, !2, i64 0}

;; char aliases everything: gvn
; has: %r = load i32
define i32 @f(ptr %p, ptr %q) {
  store i32 7, ptr %p, !tbaa !{!1, !1, i64 0}
  store i8 0, ptr %q, !tbaa !{!0, !0, i64 0}
  %r = load i32, ptr %p, !tbaa !{!1, !1, i64 0}
  ret i32 %r
}
!0 = !{!"char", !{!"root"}, i64 0}
!1 = !{!"int", !0, i64 0}

;; a call can write a slot that escaped earlier: gvn
; has: %r = load i32
declare void @keep(ptr)
declare void @other()
define i32 @f() {
  %a = alloca i32
  call void @keep(ptr %a)
  store i32 1, ptr %a
  call void @other()
  %r = load i32, ptr %a
  ret i32 %r
}

;; an equal sum without the promise takes it away: gvn
; lacks: nsw
declare void @use(i32, i32)
define void @f(i32 %x, i32 %y) {
  %a = add nsw i32 %x, %y
  %b = add i32 %y, %x
  call void @use(i32 %a, i32 %b)
  ret void
}

;; a store is dead only if nothing can see it first: dse
; has: store i32 2
; has: call void @may_throw
; has: store i32 3
; lacks: store i32 1
declare void @may_throw() memory(none)
define void @f(ptr %p) {
  store i32 1, ptr %p
  store i32 2, ptr %p
  call void @may_throw()
  store i32 3, ptr %p
  ret void
}

;; neighbouring constant stores become one: O2
; has: store i32 67305985, ptr %p
; lacks: store i8
define void @f(ptr %p) {
  %b = getelementptr i8, ptr %p, i64 1
  %c = getelementptr i8, ptr %p, i64 2
  store i8 2, ptr %b
  store i8 1, ptr %p
  store i16 1027, ptr %c
  ret void
}

;; a store that changes the type of memory hides nothing before it: gvn,dse
; has: store i32 1
; has: load i32
; has: store float 1.0
; has: store i32 2, ptr %q
; has: store float 1.0
define i32 @f(ptr %p, ptr %q) {
  store i32 1, ptr %p, !tbaa !3
  %r = load i32, ptr %q, !tbaa !3
  store float 1.0, ptr %p, !tbaa !4
  %seen = load i8, ptr %q
  store i32 2, ptr %q, !tbaa !3
  store float 1.0, ptr %p, !tbaa !4
  %wide = zext i8 %seen to i32
  %sum = add i32 %r, %wide
  ret i32 %sum
}
!0 = !{!"char", !{!"root"}, i64 0}
!1 = !{!"int", !0, i64 0}
!2 = !{!"float", !0, i64 0}
!3 = !{!1, !1, i64 0}
!4 = !{!2, !2, i64 0}

;; a pair of floats that is only passed through is scalar: simplify,dce
; has: load float
; has: store float
; lacks: <2 x float>
define void @f(ptr %p, ptr %q) {
  %pair = load <2 x float>, ptr %p
  %x = extractelement <2 x float> %pair, i64 0
  %low = insertelement <2 x float> poison, float %x, i64 0
  %both = insertelement <2 x float> %low, float %x, i64 1
  %bits = bitcast <2 x float> %both to i64
  store i64 %bits, ptr %q
  ret void
}

;; a variable is unavailable after each removed store, also in a later pass: dse,gvn,dse
; has: #dbg_value(ptr %v,
; has: #dbg_value(i32 poison,
; has: store i32 2
; has: #dbg_value(i32 poison,
; lacks: store i32 1
; lacks: store i32 3
declare void @show(ptr)
define i32 @f() !dbg !2 {
  %v = alloca i32
    #dbg_declare(ptr %v, !5, !DIExpression(), !DILocation(line: 1, scope: !2))
  call void @show(ptr %v)
  store i32 3, ptr %v
  %seen = load i32, ptr %v
  store i32 2, ptr %v
  call void @show(ptr %v)
  store i32 1, ptr %v
  ret i32 %seen
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!1}
!1 = !{i32 2, !"Debug Info Version", i32 3}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !DIFile(filename: "a.c", directory: ""), emissionKind: FullDebug)
!2 = distinct !DISubprogram(name: "f", type: !DISubroutineType(types: !{}), unit: !0, spFlags: DISPFlagDefinition)
!5 = !DILocalVariable(name: "v", scope: !2)

;; a slot keeps its value past calls until its address gets out: slot-values
; has: call void @use(i32 %x)
; has: %late = load
declare void @use(i32)
declare void @take(ptr)
define void @f(i32 %x, i1 %again) {
entry:
  %slot = alloca i32
  store i32 %x, ptr %slot
  br label %first
first:
  %early = load i32, ptr %slot
  call void @use(i32 %early)
  br i1 %again, label %first, label %second
second:
  %late = load i32, ptr %slot
  call void @use(i32 %late)
  call void @take(ptr %slot)
  br label %second
}

;; a store further on in a cycle reaches the next iteration, unless the first store runs again: slot-values
; has: call void @use(i32 %count)
; has: call void @use(i32 %carried)
declare void @use(i32)
define void @f(i32 %x, i1 %again) {
entry:
  %renewed = alloca i32
  %kept = alloca i32
  store i32 %x, ptr %kept
  br label %head
head:
  %count = phi i32 [0, %entry], [%next, %body]
  store i32 %count, ptr %renewed
  br label %body
body:
  %own = load i32, ptr %renewed
  call void @use(i32 %own)
  %carried = load i32, ptr %kept
  call void @use(i32 %carried)
  %next = add i32 %count, 1
  store i32 %next, ptr %renewed
  store i32 %next, ptr %kept
  br label %head
}

;; a phi holds the copy of a value from the iteration before: O2
; has: icmp
; has: call void @use(i1 %
declare i32 @next()
declare void @use(i1)
define void @f() {
entry:
  br label %head
head:
  %previous = phi i32 [undef, %entry], [%current, %head]
  %current = call i32 @next()
  %same = icmp eq i32 %previous, %current
  call void @use(i1 %same)
  br label %head
}

;; a slot that is filled and then returned is the result: memcpyopt
; has: call void @fill(ptr captures(none) %out)
; lacks: call void @llvm.memcpy
declare void @fill(ptr captures(none))
define void @f(ptr dead_on_unwind noalias writable sret([64 x i8]) align 8 %out) {
  %slot = alloca [64 x i8], align 8
  call void @fill(ptr captures(none) %slot)
  call void @llvm.memcpy.p0.p0.i64(ptr %out, ptr %slot, i64 64, i1 false)
  ret void
}

;; a copy that is changed while the original is still read stays a copy: memcpyopt
; has: call void @llvm.memcpy
declare void @fill(ptr captures(none))
define i8 @f() {
  %a = alloca [64 x i8], align 8
  %b = alloca [64 x i8], align 8
  call void @fill(ptr %a)
  call void @llvm.memcpy.p0.p0.i64(ptr %b, ptr %a, i64 64, i1 false)
  call void @fill(ptr %b)
  %old = load i8, ptr %a
  ret i8 %old
}

;; a copy from the last iteration is not overwritten by this one: memcpyopt
; has: call void @llvm.memcpy
declare i1 @fill(ptr captures(none))
define void @f() {
entry:
  %new = alloca [64 x i8], align 8
  %old = alloca [64 x i8], align 8
  br label %loop
loop:
  call i1 @fill(ptr %new)
  %more = call i1 @fill(ptr %old)
  call void @llvm.memcpy.p0.p0.i64(ptr %old, ptr %new, i64 64, i1 false)
  br i1 %more, label %loop, label %done
done:
  ret void
}

;; a caller's memory is not changed through a copy of it: memcpyopt
; has: call void @llvm.memcpy
declare void @fill(ptr captures(none))
define void @f(ptr noalias align 8 dereferenceable(64) %given) {
  %own = alloca [64 x i8], align 8
  call void @llvm.memcpy.p0.p0.i64(ptr %own, ptr %given, i64 64, i1 false)
  call void @fill(ptr %own)
  ret void
}

;; an allocation that is only written goes: O2
; has: ret i32 7
; lacks: call
declare ptr @malloc(i64)
declare void @free(ptr)
define i32 @f() {
  %p = call noalias ptr @malloc(i64 4)
  store i32 7, ptr %p
  %v = load i32, ptr %p
  call void @free(ptr %p)
  ret i32 %v
}

;; a remainder comes from the quotient: div-rem-pairs
; has: sdiv i32 %a, %b
; has: mul
; lacks: srem
define i32 @f(i32 %a, i32 %b) {
  %r = srem i32 %a, %b
  %q = sdiv i32 %a, %b
  %both = xor i32 %r, %q
  ret i32 %both
}

;; a test of a three-way comparison is a plain one: simplify
; has: icmp sge i32 %a, %b
define i1 @f(i32 %a, i32 %b) {
  %order = call i8 @llvm.scmp.i8.i32(i32 %a, i32 %b)
  %test = icmp ne i8 %order, -1
  ret i1 %test
}

;; zeros after a first lane go below it: simplify,dce
; has: insertelement <4 x float> zeroinitializer, float %x, i32 0
; has: float -0.000000e+00, i32 3
; lacks: float 0.000000e+00
define <4 x float> @f(float %x) {
  %a = insertelement <4 x float> poison, float %x, i32 0
  %b = insertelement <4 x float> %a, float 0.0, i32 1
  %c = insertelement <4 x float> %b, float 0.0, i32 2
  %d = insertelement <4 x float> %c, float -0.0, i32 3
  ret <4 x float> %d
}
