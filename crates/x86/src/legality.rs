//! Tells the legalizer what selection can handle.

use limpid_ir::{Intrinsic, Op, RmwOp, Type};
use limpid_legalize::Legality;

use crate::Generator;
use crate::features::Features;
use crate::select::{shuffle, vector};

impl Legality for Generator<'_> {
    fn vector_bits(&self) -> u32 {
        if self.features.contains(Features::AVX) {
            256
        } else {
            128 * u32::from(self.features.contains(Features::SSE2))
        }
    }

    /// The buffer holds the frame pointer, the address to resume at, and the stack pointer. No other register survives.
    fn assembly_for(&self, intrinsic: Intrinsic) -> Option<(&'static str, &'static str)> {
        const SAVE: &str =
            "leaq 1f(%rip), %rcx; movq %rcx, 8(%rax); xorl %eax, %eax; jmp 2f; 1: endbr64; movl $$1, %eax; 2:";
        const LOST: &str = "={ax},{ax},~{rbx},~{rcx},~{rdx},~{rsi},~{rdi},~{r8},~{r9},~{r10},~{r11},~{r12},~{r13},~{r14},~{r15},\
            ~{xmm0},~{xmm1},~{xmm2},~{xmm3},~{xmm4},~{xmm5},~{xmm6},~{xmm7},~{xmm8},~{xmm9},~{xmm10},~{xmm11},~{xmm12},\
            ~{xmm13},~{xmm14},~{xmm15},~{memory},~{flags}";
        const RESUME: &str = "movq 8(%rax), %rcx; movq (%rax), %rbp; movq 16(%rax), %rsp; jmpq *%rcx";
        match intrinsic {
            // A shadow stack would have to be unwound too.
            _ if self.unit.flag("cf-protection-return") != 0 => None,
            Intrinsic::SjljSetjmp => Some((SAVE, LOST)),
            _ => Some((RESUME, "{ax},~{rcx},~{memory}")),
        }
    }

    fn supports(&self, op: Op, result: Type, operand: Type) -> bool {
        let has = |features| self.features.contains(features);
        let is_sse = |ty: Type| matches!(ty, Type::FLOAT | Type::DOUBLE);
        let is_hardware = |ty: Type| is_sse(ty) || ty == Type::X86_FP80;
        let is_word = |ty: Type| matches!(ty, Type::I32 | Type::I64);
        let is_register = |ty: Type| ty.is_pointer() || matches!(ty.int_bits(), Some(8 | 16 | 32 | 64));
        match op {
            Op::ExtractElement | Op::InsertElement => {
                vector::reaches_lanes(op, self.unit.cx.bits_of(result), self.features)
            }
            _ if self.unit.cx.as_vector(result).is_some() => {
                vector::supports(self.unit.cx, op, result, operand, self.features)
            }
            Op::Add | Op::Sub | Op::Mul | Op::FNeg | Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FCmp(_) => {
                is_hardware(operand) || operand == Type::I128
            }
            Op::FpExt | Op::FpTrunc => is_hardware(result) && is_hardware(operand),
            Op::SiToFp => is_hardware(result) && is_word(operand),
            Op::FpToSi => is_word(result) && is_hardware(operand),
            Op::CmpXchg(..) => has(Features::CX16),
            Op::AtomicRmw(RmwOp::Xchg, _) => is_register(operand) || is_sse(operand),
            Op::AtomicRmw(RmwOp::Add | RmwOp::Sub, _) => is_register(operand),
            Op::AtomicRmw(RmwOp::And | RmwOp::Or | RmwOp::Xor, _) => is_register(operand) && result == Type::VOID,
            Op::Call(intrinsic, _) => {
                use Intrinsic::*;
                match intrinsic {
                    SMax | SMin | UMax | UMin | SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow => {
                        is_register(operand)
                    }
                    Abs | Ctlz | Cttz | FShl | FShr | SMulOverflow | UMulOverflow => is_word(operand),
                    BSwap => is_word(operand) || operand == Type::I16,
                    CtPop => is_word(operand) && has(Features::POPCNT),
                    FAbs | Sqrt => is_hardware(operand),
                    CopySign => is_sse(operand),
                    Fma | FMulAdd => is_sse(operand) && has(Features::FMA),
                    _ => vector::rounding_mode(intrinsic).is_some() && is_sse(operand) && has(Features::SSE41),
                }
            }
            _ => false,
        }
    }

    fn supports_shuffle(&self, ty: Type, mask: &[Option<u32>]) -> bool {
        shuffle::plan(self.unit.cx.store_size_of(ty) as usize, mask, self.features).is_some()
    }

    fn high_product_intrinsic(&self, ty: Type, signed: bool) -> Option<&'static str> {
        let (element, lanes) = self.unit.cx.as_vector(ty)?;
        let name = if signed { "llvm.x86.sse2.pmulh.w" } else { "llvm.x86.sse2.pmulhu.w" };
        (element == Type::I16 && (lanes == 8 || self.features.contains(Features::AVX2))).then_some(name)
    }

    fn sign_mask_intrinsic(&self, ty: Type) -> Option<&'static str> {
        let cx = self.unit.cx;
        match (cx.bits_of(cx.scalar_type(ty)), cx.bits_of(ty)) {
            (8, 128) => Some("llvm.x86.sse2.pmovmskb.128"),
            (8, _) => self.features.contains(Features::AVX2).then_some("llvm.x86.avx2.pmovmskb"),
            (32, 128) => Some("llvm.x86.sse.movmsk.ps"),
            (32, _) => Some("llvm.x86.avx.movmsk.ps.256"),
            (64, 128) => Some("llvm.x86.sse2.movmsk.pd"),
            (64, _) => Some("llvm.x86.avx.movmsk.pd.256"),
            _ => None,
        }
    }
}
