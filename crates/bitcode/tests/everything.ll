source_filename = "everything.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"
module asm "nop"

%pair = type { i32, ptr }
%packed = type <{ i8, %pair }>
%hidden = type opaque
%0 = type { target("spirv.Image", float, 1, 2) }
$group = comdat largest

@numbers = dso_local constant { i1, i64, i128, i200, half, double, x86_fp80, fp128 } { i1 true, i64 -9223372036854775808, i128 -2, i200 1267650600228229401496703205376, half 0xH3C00, double -0.0, x86_fp80 0xK4000C90FDAA22168C235, fp128 0xL00000000000000014000921FB54442D1 }, section "odd name", comdat($group), align 4294967296, !dbg !10
@text = private unnamed_addr constant [4 x i8] c"a\FFb\00"
@words = internal thread_local(initialexec) global [3 x i16] [i16 1, i16 -2, i16 3], code_model "large", no_sanitize_address #0
@lanes = weak_odr hidden global <2 x float> <float 1.0, float poison>, partition "part"
@nested = linkonce addrspace(3) externally_initialized global %packed <{ i8 undef, %pair { i32 ptrtoint (ptr @text to i32), ptr getelementptr inbounds nuw inrange(-1, 2) (i8, ptr @text, i64 1) } }>
@distance = global i64 sub nuw (i64 ptrtoint (ptr blockaddress(@flow, %second) to i64), i64 ptrtoaddr (ptr dso_local_equivalent @flow to i64))
@signed = global ptr ptrauth (ptr no_cfi @flow, i32 1, i64 2, ptr @text)
@0 = extern_weak dllimport global %hidden
@"other name" = protected alias i8, ptr @text
@picked = ifunc void (), ptr @resolver

declare !note !0 range(i128 -5, 9) i128 @callee(ptr byval(%pair) align 8 captures(address), ptr initializes((0, 4), (8, 12)), ...) #1
declare %0 @makes_image()
declare i32 @personality(...)
declare i64 @llvm.read_register.i64(metadata)

define ptr @resolver() gc "shadow-stack" prefix i32 1 prologue i8 -112 {
  ret ptr null
}

define fastcc <vscale x 2 x i32> @compute(i32 signext %a, float %f, <2 x ptr> %pointers, ptr %p, %pair %record) {
  %slot = alloca %pair, i32 %a, align 1073741824
  %sum = add nuw nsw i32 %a, 1
  %bits = or disjoint i32 %sum, 8
  %quotient = sdiv exact i32 %bits, 2
  %wide = zext nneg i32 %quotient to i64
  %narrow = trunc nsw i64 %wide to i8
  %less = icmp samesign ult i8 %narrow, 3
  %negated = fneg nnan float %f
  %product = fmul fast float %negated, 2.0
  %ordered = fcmp ninf ord float %product, %f
  %chosen = select nsz i1 %less, float %f, float %product
  %longer = fpext reassoc float %chosen to double
  %fields = getelementptr nusw %pair, <2 x ptr> %pointers, i64 %wide, i32 1
  %spread = getelementptr i8, ptr %p, <2 x i64> <i64 0, i64 1>
  %mixed = shufflevector <2 x ptr> %fields, <2 x ptr> %spread, <3 x i32> <i32 0, i32 poison, i32 3>
  %lane = extractelement <3 x ptr> %mixed, i8 %narrow
  %back = insertelement <2 x ptr> %spread, ptr %lane, i32 0
  %changed = insertvalue %pair %record, ptr %lane, 1
  %member = extractvalue %pair %changed, 0
  %frozen = freeze i32 %member
  %loaded = load atomic volatile i32, ptr %p syncscope("agent") acquire, align 4, !note !0, !noundef !{}
  store i32 %frozen, ptr %slot, align 2
  store atomic i32 %loaded, ptr %p release, align 4
  %swapped = cmpxchg weak ptr %p, i32 %a, i32 %loaded syncscope("singlethread") seq_cst monotonic, align 8
  %old = atomicrmw volatile fminimum ptr %p, float %f acq_rel, align 4
  fence seq_cst
  %next = va_arg ptr %p, double
  %stack = call i64 @llvm.read_register.i64(metadata !{!"rsp"})
  %result = notail call i128 (ptr, ptr, ...) @callee(ptr byval(%pair) %slot, ptr %p, double %next) [ "tag"(i32 %a, metadata !"text"), "empty"() ]
  %root = tail call afn float asm sideeffect inteldialect "sqrtss $0, $1", "=x,x"(float %f)
  ret <vscale x 2 x i32> splat (i32 7)
}

define i32 @flow(i32 %n, ptr %target) personality ptr @personality {
entry:
  switch i32 %n, label %first [ i32 1, label %second
                                i32 2, label %second ]
first:
  %early = add i32 %n, 1
  indirectbr ptr %target, [label %second]
second:
  %merged = phi i32 [ %early, %first ], [ 0, %entry ], [ 0, %entry ]
  callbr void asm "", "!i"() to label %third [label %last]
third:
  %0 = invoke coldcc ptr @resolver() to label %last unwind label %pad
pad:
  %caught = landingpad { ptr, i32 } cleanup catch ptr @text filter [1 x ptr] [ptr @text]
  resume { ptr, i32 } %caught
last:
  ret i32 %merged
dead:
  %before = sub i32 %after, %after
  %after = sub i32 %before, 1
  br label %dead
}

define void @funclets() personality ptr @personality {
  invoke void @funclets() to label %done unwind label %dispatch
dispatch:
  %switch = catchswitch within none [label %handler] unwind label %cleanup
handler:
  %catch = catchpad within %switch [ptr null, i32 64]
  catchret from %catch to label %done
cleanup:
  %pad = cleanuppad within none []
  cleanupret from %pad unwind to caller
done:
  unreachable
}

define void @debugged(i32 %a) !dbg !20 {
  %slot = alloca i32, align 4, !DIAssignID !24
    #dbg_assign(i32 poison, !21, !DIExpression(), !24, ptr %slot, !DIExpression(), !23)
    #dbg_declare(ptr %slot, !22, !DIExpression(), !23)
    #dbg_value(!DIArgList(i32 %a, i32 4), !21, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus, DW_OP_stack_value), !23)
    #dbg_value(!{}, !21, !DIExpression(), !23)
    #dbg_label(!25, !23)
  %b = add i32 %a, 1, !dbg !23
    #dbg_value(i32 %b, !21, !DIExpression(DW_OP_LLVM_fragment, 0, 16), !23)
  %c = add i32 %b, 1, !dbg !23
  ret void, !dbg !DILocation(line: 9, column: 2, scope: !26, inlinedAt: !27, isImplicitCode: true, atomGroup: 3, atomRank: 1)
}

attributes #0 = { "data-key"="value" }
attributes #1 = { nounwind vscale_range(1,4) memory(argmem: read, errnomem: write) uwtable(sync) "flag" }

!llvm.module.flags = !{!1}
!llvm.dbg.cu = !{!2}
!nodes = !{!30, !31, !32, !33, !34, !35, !36, !37, !38, !39, !40, !41, !42, !43, !44, !45, !46}

!0 = distinct !{!0, null, !"string", i8 1, ptr @text}
!1 = !{i32 2, !"Debug Info Version", i32 3}
!2 = distinct !DICompileUnit(sourceLanguageName: DW_LNAME_C, sourceLanguageVersion: 202311, file: !3, producer: "p", isOptimized: true, flags: "f", runtimeVersion: 2, splitDebugFilename: "s", emissionKind: FullDebug, globals: !{!10}, macros: !{!5}, dwoId: 7, splitDebugInlining: false, debugInfoForProfiling: true, nameTableKind: None, rangesBaseAddress: true, sysroot: "/", sdk: "k")
!3 = !DIFile(filename: "a.c", directory: "/d", checksumkind: CSK_MD5, checksum: "000102030405060708090a0b0c0d0e0f", source: "int")
!4 = !DIBasicType(name: "int", size: 32, align: 8, dataSize: 17, encoding: DW_ATE_signed, num_extra_inhabitants: 2, flags: DIFlagBigEndian)
!5 = !DIMacroFile(line: 1, file: !3, nodes: !{!DIMacro(type: DW_MACINFO_define, line: 2, name: "N", value: "V")})
!10 = !DIGlobalVariableExpression(var: !11, expr: !DIExpression())
!11 = distinct !DIGlobalVariable(name: "g", linkageName: "_g", scope: !2, file: !3, line: 1, type: !4, isLocal: true, isDefinition: true, align: 64)
!20 = distinct !DISubprogram(name: "f", linkageName: "_f", scope: !3, file: !3, line: 2, type: !DISubroutineType(cc: DW_CC_nocall, types: !{null, !4}), scopeLine: 3, virtualIndex: 4, thisAdjustment: -8, flags: DIFlagPrototyped, spFlags: DISPFlagDefinition | DISPFlagVirtual, unit: !2, retainedNodes: !{!21}, thrownTypes: !{!4}, targetFuncName: "t", keyInstructions: true)
!21 = !DILocalVariable(name: "a", arg: 1, scope: !20, file: !3, line: 2, type: !4, flags: DIFlagArtificial, align: 32)
!22 = !DILocalVariable(name: "b", scope: !20)
!23 = !DILocation(line: 4, column: 5, scope: !20)
!24 = distinct !DIAssignID()
!25 = !DILabel(scope: !20, name: "l", file: !3, line: 6, column: 7, isArtificial: true, coroSuspendIdx: 0)
!26 = !DILexicalBlockFile(scope: !28, file: !3, discriminator: 2)
!27 = distinct !DILocation(line: 8, scope: !20)
!28 = distinct !DILexicalBlock(scope: !20, file: !3, line: 7, column: 1)
!30 = !DICompositeType(tag: DW_TAG_enumeration_type, name: "e", scope: !33, file: !3, line: 1, baseType: !4, size: 32, align: 32, flags: DIFlagEnumClass, elements: !{!DIEnumerator(name: "low", value: -1), !DIEnumerator(name: "high", value: 340282366920938463463374607431768211455, isUnsigned: true)}, identifier: "id", enumKind: DW_APPLE_ENUM_KIND_Closed)
!31 = !DICompositeType(tag: DW_TAG_array_type, baseType: !4, elements: !{!DISubrange(count: 3, lowerBound: -1), !DIGenericSubrange(lowerBound: !DIExpression(DW_OP_constu, 1), upperBound: !21, stride: !22)}, dataLocation: !21, allocated: !22, rank: 2, bitStride: i32 5)
!32 = !DIDerivedType(tag: DW_TAG_pointer_type, name: "p", file: !3, line: 3, baseType: !4, size: 64, align: 16, offset: 8, extraData: i32 1, dwarfAddressSpace: 0)
!33 = !DINamespace(name: "n", scope: !34, exportSymbols: true)
!34 = !DIModule(scope: null, name: "m", configMacros: "-D", includePath: "/i", apinotes: "a", file: !3, line: 4, isDecl: true)
!35 = !DIStringType(name: "s", stringLength: !21, stringLengthExpression: !DIExpression(DW_OP_lit0), stringLocationExpression: !DIExpression(DW_OP_deref), size: 8, align: 16, encoding: DW_ATE_ASCII)
!36 = !DIFixedPointType(name: "q", size: 32, encoding: DW_ATE_signed_fixed, kind: Rational, numerator: -3, denominator: -7)
!37 = !DIFixedPointType(name: "b", size: 32, encoding: DW_ATE_signed_fixed, kind: Binary, factor: -4)
!38 = !DISubrangeType(name: "r", scope: !33, file: !3, line: 5, size: 8, align: 16, baseType: !4, lowerBound: i64 1, upperBound: i64 2, stride: i64 3, bias: i64 4)
!39 = !DITemplateTypeParameter(name: "T", type: !4, defaulted: true)
!40 = !DITemplateValueParameter(name: "V", type: !4, value: i32 7)
!41 = !DICommonBlock(scope: !20, declaration: !11, name: "c", file: !3, line: 6)
!42 = !DIObjCProperty(name: "o", file: !3, line: 7, setter: "set", getter: "get", attributes: 8, type: !4)
!43 = !DIImportedEntity(tag: DW_TAG_imported_module, name: "i", scope: !2, entity: !33, file: !3, line: 9)
!44 = !GenericDINode(tag: DW_TAG_entry_point, header: "h", operands: {!0, null})
!45 = !DIDerivedType(tag: DW_TAG_LLVM_ptrauth_type, baseType: !32, ptrAuthKey: 2, ptrAuthIsAddressDiscriminated: true, ptrAuthExtraDiscriminator: 12)
!46 = !DIDerivedType(tag: DW_TAG_member, name: "dynamic", baseType: !4, size: !DIExpression(DW_OP_constu, 8), offset: !21)
