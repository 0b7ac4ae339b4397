;; overwritten and repeated values go, but not those of another fragment or copy: redundant-dbg-inst-elim
; has: #dbg_value(i32 2,
; has: #dbg_value(i32 3,
; has: #dbg_value(i32 4,
; has: #dbg_value(i16 5,
; has: #dbg_value(i16 6,
; has: #dbg_value(i32 2,
; has: first()
; lacks: #dbg_value(i32 1,
; lacks: #dbg_value(i32 %x,
define void @f(i32 %x) !dbg !10 {
    #dbg_value(i32 %x, !11, !DIExpression(), !12)
    #dbg_value(i32 1, !31, !DIExpression(), !32)
    #dbg_value(i32 2, !11, !DIExpression(), !12)
    #dbg_value(i32 3, !31, !DIExpression(), !32)
    #dbg_value(i32 4, !31, !DIExpression(), !33)
  call void @work()
    #dbg_value(i16 5, !11, !DIExpression(DW_OP_LLVM_fragment, 0, 16), !12)
    #dbg_value(i16 6, !11, !DIExpression(DW_OP_LLVM_fragment, 16, 16), !12)
  call void @work()
    #dbg_value(i32 2, !11, !DIExpression(), !12)
  call void @first()
  ret void
}
declare void @first()
; metadata

;; a repeated value goes: redundant-dbg-inst-elim
; has: #dbg_value(i32 1,
; lacks: line: 2, scope
define void @f() !dbg !10 {
    #dbg_value(i32 1, !11, !DIExpression(), !12)
  call void @work()
    #dbg_value(i32 1, !11, !DIExpression(), !22)
  ret void
}
; metadata

;; only assignments that are linked to an instruction stay: redundant-dbg-inst-elim
; has: #dbg_assign(i32 1,
; has: #dbg_value(i32 3,
; lacks: #dbg_assign(i32 2,
; lacks: #dbg_assign(i32 poison,
define void @f(ptr %p) !dbg !10 {
    #dbg_assign(i32 poison, !11, !DIExpression(), !41, ptr %p, !DIExpression(), !12)
  store i32 1, ptr %p, !DIAssignID !40
    #dbg_assign(i32 1, !11, !DIExpression(), !40, ptr %p, !DIExpression(), !12)
    #dbg_assign(i32 2, !11, !DIExpression(), !41, ptr %p, !DIExpression(), !12)
    #dbg_value(i32 3, !11, !DIExpression(), !12)
  ret void
}
; metadata

;; inlined code fills the scopes around it, but no other copy: dxil-delete-redundant-debug-values
; has: #dbg_value(i32 1,
; has: #dbg_value(i32 2,
; has: #dbg_value(i32 3,
; lacks: #dbg_value(i32 4,
; lacks: #dbg_value(i32 5,
define void @f() !dbg !10 {
    #dbg_value(i32 5, !11, !DIExpression(), !12)
    #dbg_value(i32 1, !11, !DIExpression(), !12)
    #dbg_value(i32 2, !21, !DIExpression(), !22)
    #dbg_value(i32 3, !31, !DIExpression(), !32)
    #dbg_value(i32 4, !31, !DIExpression(), !33)
  call void @work(), !dbg !32
  ret void
}
; metadata

;; constants and values that outlive a call need no home: Og
; has: #dbg_value(i32 7,
; has: #dbg_value(i32 %x,
; lacks: store
define i32 @f(i32 %x) !dbg !10 {
  %a = alloca i32
  %b = alloca i32
    #dbg_declare(ptr %a, !11, !DIExpression(), !12)
    #dbg_declare(ptr %b, !21, !DIExpression(), !22)
  store i32 7, ptr %a
  store i32 %x, ptr %b
  call void @work(), !dbg !22
  ret i32 %x, !dbg !12
}
; metadata

;; a value that a call would destroy keeps its home: Og
; has: store volatile i32 %x
define void @f(i32 %x) !dbg !10 {
  %a = alloca i32
    #dbg_declare(ptr %a, !11, !DIExpression(), !12)
  store i32 %x, ptr %a
  call void @work(), !dbg !12
  ret void, !dbg !12
}
; metadata

;; an inlined scope that ends before the call needs no home: Og
; has: #dbg_value(i32 %x,
; lacks: store
define i32 @f(i32 %x) !dbg !10 {
  %y = call i32 @g(i32 %x), !dbg !12
  call void @work(), !dbg !12
  ret i32 %y, !dbg !12
}
define internal i32 @g(i32 %x) !dbg !30 {
  %a = alloca i32
    #dbg_declare(ptr %a, !31, !DIExpression(), !34)
  store i32 %x, ptr %a
  %v = load i32, ptr %a, !dbg !34
  %y = mul i32 %v, %v, !dbg !34
  ret i32 %y, !dbg !34
}
; metadata
