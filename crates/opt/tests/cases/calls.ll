;; only what must be is inlined: O0
; has: add i32 %x, 1
; has: call i32 @plain
; lacks: @forced
define internal i32 @forced(i32 %x) alwaysinline {
  %r = add i32 %x, 1
  ret i32 %r
}
define internal i32 @plain(i32 %x) {
  ret i32 %x
}
define i32 @f(i32 %x) {
  %a = call i32 @forced(i32 %x)
  %b = call i32 @plain(i32 %a)
  ret i32 %b
}

;; questions are answered and their dead branches go: O0
; has: ret i64 12
; lacks: call
declare void @needs_constant()
define i64 @f(i32 %x) {
  %buffer = alloca [16 x i8]
  %known = call i1 @llvm.is.constant.i32(i32 %x)
  br i1 %known, label %special, label %general
special:
  call void @needs_constant()
  br label %general
general:
  %inside = getelementptr i8, ptr %buffer, i64 4
  %size = call i64 @llvm.objectsize.i64.p0(ptr %inside, i1 false, i1 true, i1 false)
  ret i64 %size
}

;; some callees are never inlined: O2
; has: call i32 @weak
; has: call i32 @forbidden
; has: call i32 @wider
; has: call i32 @jumps
declare i32 @setjmp(ptr) returns_twice
define i32 @f(i32 %x, ptr %buffer) "target-features"="+sse2" {
  %a = call i32 @weak(i32 %x)
  %b = call i32 @forbidden(i32 %a)
  %c = call i32 @wider(i32 %b)
  %d = call i32 @jumps(ptr %buffer)
  %r = add i32 %c, %d
  ret i32 %r
}
define weak i32 @weak(i32 %x) {
  ret i32 0
}
define i32 @forbidden(i32 %x) noinline {
  ret i32 %x
}
define i32 @wider(i32 %x) "target-features"="+sse2,+avx2" {
  ret i32 %x
}
define internal i32 @jumps(ptr %buffer) {
  %r = call i32 @setjmp(ptr %buffer)
  ret i32 %r
}

;; optnone is left alone: O2
; has: add i32 %x, 0
define i32 @f(i32 %x) noinline optnone {
  %r = add i32 %x, 0
  ret i32 %r
}

;; a function passed as a constant is inlined in turn: O2
; has: ret i32 42
; lacks: @apply
; lacks: @double
define internal i32 @double(i32 %x) {
  %r = shl i32 %x, 1
  ret i32 %r
}
define internal i32 @apply(ptr %g, i32 %x) alwaysinline {
  %r = call i32 %g(i32 %x)
  ret i32 %r
}
define i32 @f() {
  %r = call i32 @apply(ptr @double, i32 21)
  ret i32 %r
}
define i32 @g(ptr %h) {
  %r = call i32 @apply(ptr %h, i32 1)
  ret i32 %r
}

;; an inlined callee changes only its copy of a byval argument: O2
; lacks: store
define internal void @clear(ptr byval(i64) %copy) {
  store i64 0, ptr %copy
  ret void
}
define void @f(ptr %p) {
  call void @clear(ptr byval(i64) %p)
  ret void
}

;; exceptions out of inlined code reach the caller's handler: O2
; has: invoke void @throws(i32 1)
; has: catch ptr @kind
; has: invoke void @throws(i32 2)
; lacks: resume
; lacks: @inner
@kind = external constant ptr
declare void @throws(i32)
declare i32 @personality(...)
define internal void @inner() personality ptr @personality {
  invoke void @throws(i32 1) to label %done unwind label %pad
pad:
  %e = landingpad { ptr, i32 } cleanup
  call void @throws(i32 2)
  resume { ptr, i32 } %e
done:
  ret void
}
define i32 @f() personality ptr @personality {
  invoke void @inner() to label %done unwind label %pad
pad:
  %e = landingpad { ptr, i32 } catch ptr @kind
  %selector = extractvalue { ptr, i32 } %e, 1
  ret i32 %selector
done:
  ret i32 0
}

;; inferred effects let a store pass a call: O2
; has: ret i32 5
define i32 @peek(ptr %p) noinline {
  %r = load i32, ptr %p
  ret i32 %r
}
define i32 @f(ptr %p, ptr %q) {
  store i32 5, ptr %p
  %unused = call i32 @peek(ptr %q)
  %r = load i32, ptr %p
  ret i32 %r
}

;; variables that are only read or only written go: O2
; has: ret i32 3
; lacks: @read
; lacks: @written
@read = internal global i32 3
@written = internal global i32 0
define i32 @f(i32 %x) {
  store i32 %x, ptr @written
  %r = load i32, ptr @read
  ret i32 %r
}

;; recursion through a product becomes a loop: O2
; lacks: call
define i32 @factorial(i32 %n) {
  %last = icmp slt i32 %n, 2
  br i1 %last, label %base, label %step
base:
  ret i32 1
step:
  %less = add nsw i32 %n, -1
  %rest = call i32 @factorial(i32 %less)
  %r = mul nsw i32 %n, %rest
  ret i32 %r
}

;; a call is a tail call only if it cannot need the frame: O2
; has: tail call void @use(ptr %p)
; lacks: tail call void @use(ptr %slot)
declare void @use(ptr)
define void @f(ptr %p) {
  call void @use(ptr %p)
  ret void
}
define void @g() {
  %slot = alloca i32
  call void @use(ptr %slot)
  ret void
}

;; library calls fold unless builtins are off: O2
; has: ret i64 3
; has: call i64 @strlen
@text = private constant [4 x i8] c"abc\00"
declare i64 @strlen(ptr)
define i64 @f() {
  %r = call i64 @strlen(ptr @text)
  ret i64 %r
}
define i64 @g() "no-builtins" {
  %r = call i64 @strlen(ptr @text)
  ret i64 %r
}

;; a square root still sets errno: O2
; has: fcmp olt double %x, 0.0
; has: call double @sqrt
; has: @llvm.sqrt.f64
declare double @sqrt(double)
define double @f(double %x) {
  %r = call double @sqrt(double %x)
  ret double %r
}

;; only a variable whose address is lent can be reached through a parameter: O2
; has: load i32, ptr @lent
; has: ret i32
; lacks: load i32, ptr @kept
; lacks: limpid-
@kept = internal global i32 0
@lent = internal global i32 0
declare void @borrow(ptr captures(none))
define i32 @f(ptr %p) {
  store i32 1, ptr @kept
  store i32 2, ptr @lent
  store i32 3, ptr %p
  %a = load i32, ptr @kept
  %b = load i32, ptr @lent
  call void @borrow(ptr @lent)
  %r = add i32 %a, %b
  ret i32 %r
}
