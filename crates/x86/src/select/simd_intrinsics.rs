//! The `llvm.x86` intrinsics, from a table of those that are one instruction.

use limpid_codegen::select::Select;
use limpid_ir::{Inst, IntPredicate, Op, Type, Value};
use limpid_mir::Opcode;

use super::X86Selector;
use super::operands::*;
use crate::opcodes::*;
use crate::regs::{RAX, RCX, RDX, cc, xmm};

/// By name, without the instruction set at its start or the width at its end.
#[rustfmt::skip]
const INSTRUCTIONS: &[(&str, Opcode)] = &[
    ("pmovmskb", PMOVMSKB), ("movmsk.ps", MOVMSKPS), ("movmsk.pd", MOVMSKPD), ("pmadd.wd", PMADDWD),
    ("pmadd.ub.sw", PMADDUBSW), ("pmulh.w", PMULHW), ("pmulhu.w", PMULHUW), ("pmul.hr.sw", PMULHRSW),
    ("psad.bw", PSADBW), ("mpsadbw", MPSADBW), ("pavg.b", PAVGB), ("pavg.w", PAVGW), ("packsswb", PACKSSWB),
    ("packssdw", PACKSSDW), ("packuswb", PACKUSWB), ("packusdw", PACKUSDW), ("pshuf.b", PSHUFB), ("phadd.w", PHADDW),
    ("phadd.d", PHADDD), ("phadd.sw", PHADDSW), ("phsub.w", PHSUBW), ("phsub.d", PHSUBD), ("phsub.sw", PHSUBSW),
    ("psign.b", PSIGNB), ("psign.w", PSIGNW), ("psign.d", PSIGND), ("phminposuw", PHMINPOSUW), ("psll.w", PSLLW),
    ("psll.d", PSLLD), ("psll.q", PSLLQ), ("psrl.w", PSRLW), ("psrl.d", PSRLD), ("psrl.q", PSRLQ), ("psra.w", PSRAW),
    ("psra.d", PSRAD), ("pslli.w", PSLLW_IMM), ("pslli.d", PSLLD_IMM), ("pslli.q", PSLLQ_IMM), ("psrli.w", PSRLW_IMM),
    ("psrli.d", PSRLD_IMM), ("psrli.q", PSRLQ_IMM), ("psrai.w", PSRAW_IMM), ("psrai.d", PSRAD_IMM), ("psllv.d", VPSLLVD),
    ("psllv.q", VPSLLVQ), ("psrlv.d", VPSRLVD), ("psrlv.q", VPSRLVQ), ("psrav.d", VPSRAVD), ("permd", VPERMD),
    ("permps", VPERMD), ("min.ps", MINPS), ("min.pd", MINPD), ("min.ss", MINSS), ("min.sd", MINSD), ("max.ps", MAXPS),
    ("max.pd", MAXPD), ("max.ss", MAXSS), ("max.sd", MAXSD), ("cmp.ps", CMPPS), ("cmp.pd", CMPPD), ("cmp.ss", CMPSS),
    ("cmp.sd", CMPSD), ("rcp.ps", RCPPS), ("rcp.ss", RCPSS), ("rsqrt.ps", RSQRTPS), ("rsqrt.ss", RSQRTSS),
    ("round.ps", ROUNDPS), ("round.pd", ROUNDPD), ("round.ss", ROUNDSS), ("round.sd", ROUNDSD), ("hadd.ps", HADDPS),
    ("hadd.pd", HADDPD), ("hsub.ps", HSUBPS), ("hsub.pd", HSUBPD), ("addsub.ps", ADDSUBPS), ("addsub.pd", ADDSUBPD),
    ("dpps", DPPS), ("dp.ps", DPPS), ("insertps", INSERTPS), ("cvtps2dq", CVTPS2DQ), ("cvt.ps2dq", CVTPS2DQ),
    ("cvttps2dq", CVTTPS2DQ), ("cvtt.ps2dq", CVTTPS2DQ), ("cvtss2si", CVTSS2SI), ("cvtss2si64", CVTSS2SI),
    ("cvtsd2si", CVTSD2SI), ("cvtsd2si64", CVTSD2SI), ("cvttss2si", CVTTSS2SI), ("cvttss2si64", CVTTSS2SI),
    ("cvttsd2si", CVTTSD2SI), ("cvttsd2si64", CVTTSD2SI), ("cvtsd2ss", CVTSD2SS), ("aesenc", AESENC),
    ("aesenclast", AESENCLAST), ("aesdec", AESDEC), ("aesdeclast", AESDECLAST), ("aesimc", AESIMC),
    ("aeskeygenassist", AESKEYGENASSIST), ("pclmulqdq", PCLMULQDQ), ("sha1rnds4", SHA1RNDS4), ("sha1nexte", SHA1NEXTE),
    ("sha1msg1", SHA1MSG1), ("sha1msg2", SHA1MSG2), ("sha256rnds2", SHA256RNDS2), ("sha256msg1", SHA256MSG1),
    ("sha256msg2", SHA256MSG2), ("bzhi", BZHI), ("bextr", BEXTR), ("pdep", PDEP), ("pext", PEXT), ("crc32", CRC32),
    ("ptestz", PTEST), ("ptestc", PTEST), ("ptestnzc", PTEST), ("pause", PAUSE), ("lfence", LFENCE), ("mfence", MFENCE),
    ("sfence", SFENCE), ("vzeroupper", VZEROUPPER), ("rdtsc", RDTSC), ("xgetbv", XGETBV), ("clflush", CLFLUSH),
    ("ldmxcsr", LDMXCSR), ("stmxcsr", STMXCSR), ("vzeroall", VZEROUPPER), ("dppd", DPPD),
    ("cvtpd2ps", CVTPD2PS), ("cvt.pd2.ps", CVTPD2PS), ("cvtpd2dq", CVTPD2DQ), ("cvt.pd2dq", CVTPD2DQ),
    ("cvttpd2dq", CVTTPD2DQ), ("cvtt.pd2dq", CVTTPD2DQ), ("vpermilvar.ps", VPERMILPS), ("vpermilvar.pd", VPERMILPD),
    ("vtestz.ps", VTESTPS), ("vtestc.ps", VTESTPS), ("vtestnzc.ps", VTESTPS), ("vtestz.pd", VTESTPD),
    ("vtestc.pd", VTESTPD), ("vtestnzc.pd", VTESTPD), ("vcvtps2ph", VCVTPS2PH), ("vgf2p8mulb", GF2P8MULB),
    ("vgf2p8affineqb", GF2P8AFFINEQB), ("vgf2p8affineinvqb", GF2P8AFFINEINVQB),
];

impl X86Selector<'_> {
    /// Returns whether the intrinsic is one that this target knows.
    pub(super) fn target_intrinsic(&mut self, inst: Inst, args: &[Value]) -> bool {
        let name = self.unit.name_of(self.ir.operand(inst, 0));
        let Some(stem) = limpid_legalize::x86_stem(&name) else { return false };
        if let Some(rest) = stem.strip_prefix("pcmp").filter(|rest| rest.contains("str")) {
            return self.compare_strings(inst, rest, args).is_some();
        }
        // The AVX-512 forms that share a stem with an older one differ from it in more than width.
        let is_known = |entry: &&(&str, Opcode)| {
            entry.0 == stem && !name.starts_with(b"llvm.x86.avx512") && !name.ends_with(b".512")
        };
        let Some(&(_, opcode)) = INSTRUCTIONS.iter().find(is_known) else { return false };
        let (description, ty) = (describe(opcode).expect("an x86 opcode"), self.ir.ty(inst));
        let widest = args.iter().map(|&arg| self.size(arg)).max().unwrap_or(0);
        let size = if description.has(Traits::WIDENS) || opcode == CRC32 { self.size(inst.into()) } else { widest };
        if ty == Type::VOID {
            // The compiler manages the upper halves itself, and may have values in them here.
            let places: Vec<Place> = args.iter().map(|&pointer| self.memory(pointer)).collect();
            self.op(if opcode == VZEROUPPER { Opcode::NOP } else { opcode }, 0, &places);
            return true;
        }
        let to = self.result(inst);
        let immediate =
            args.last().and_then(|&last| self.cx.as_unsigned(last)).filter(|_| description.has(Traits::IMM8));
        let operands = &args[..args.len() - usize::from(immediate.is_some())];
        let gathers_signs = matches!(opcode, PMOVMSKB | MOVMSKPS | MOVMSKPD);
        let source = |this: &Self, arg: Value| match this.definition(arg) {
            Some((Op::ICmp(IntPredicate::Slt), &[signed, zero])) if gathers_signs && this.cx.is_zero(zero) => signed,
            _ => arg,
        };
        let mut regs: Vec<_> = operands.iter().map(|&arg| self.reg(source(self, arg))).collect();
        let immediate = immediate.map(|value| imm(value.min(255) as u8));
        match (opcode, description.form) {
            (RDTSC, _) => self.register_pair(inst, opcode, &[]),
            (XGETBV, _) => {
                self.copy(RCX, regs[0]);
                self.register_pair(inst, opcode, &[read(RCX)]);
            }
            (PTEST | VTESTPS | VTESTPD, _) => {
                self.op(Opcode::CONSTANT, 4, &[write(to), imm(0)]);
                self.op(opcode, size, &[read(regs[0]), read(regs[1])]);
                self.op(SETCC, 1, &[modify(to)]).variant = [("testz", cc::EQUAL), ("testc", cc::BELOW)]
                    .iter()
                    .find(|entry| stem.contains(entry.0))
                    .map_or(cc::ABOVE, |entry| entry.1);
            }
            (CRC32, _) => self.two_address(opcode, size, to, regs[0], read(regs[1])).variant = self.size(args[1]),
            (SHA256RNDS2, _) => {
                self.copy(xmm(0), regs[2]);
                self.combine(opcode, size, to, regs[0], &[read(regs[1]), IMPLICIT, read(xmm(0))]);
            }
            (_, Form::Extended) if immediate.is_none() => {
                let count = self.new_reg(Type::FP128);
                self.op(MOVD_IN, 4, &[write(count), read(regs[1])]);
                let by_register = INSTRUCTIONS
                    .iter()
                    .find(|entry| entry.0 == stem.replace("i.", "."))
                    .map_or(opcode, |entry| entry.1);
                self.combine(by_register, size, to, regs[0], &[read(count)]);
            }
            (_, Form::Binary | Form::Extended) => {
                if opcode == VPERMD {
                    regs.reverse();
                }
                let right = (description.form == Form::Binary).then(|| read(regs[regs.len() - 1]));
                self.combine(opcode, size, to, regs[0], &right.into_iter().chain(immediate).collect::<Vec<_>>());
            }
            _ => {
                _ = self.op(
                    opcode,
                    size,
                    &[write(to)].into_iter().chain(regs.into_iter().map(read)).chain(immediate).collect::<Vec<_>>(),
                )
            }
        }
        true
    }

    /// `name` is what follows `pcmp`: whether lengths are explicit, and which of the results is wanted.
    fn compare_strings(&mut self, inst: Inst, name: &str, args: &[Value]) -> Option<()> {
        let (has_lengths, wanted) = (name.starts_with('e'), name.get(4..)?.strip_suffix("128")?);
        let flags = [("ia", cc::ABOVE), ("ic", cc::BELOW), ("io", cc::OVERFLOW), ("is", cc::SIGN), ("iz", cc::EQUAL)];
        let flag = flags.into_iter().find(|flag| flag.0 == wanted).map(|flag| flag.1);
        let opcode = Opcode(PCMPESTRM.0 + 2 * u16::from(!has_lengths) + u16::from(wanted != "m"));
        let (to, output, mode) =
            (self.result(inst), if wanted == "m" { xmm(0) } else { RCX }, self.immediate(*args.last()?)?);
        let regs: Vec<_> = args[..args.len() - 1].iter().map(|&arg| self.reg(arg)).collect();
        let mut places = vec![read(regs[0]), read(regs[regs.len() / 2]), imm(mode as u8), IMPLICIT, write(output)];
        if has_lengths {
            self.copy(RAX, regs[1]);
            self.copy(RDX, regs[3]);
            places.extend([read(RAX), read(RDX)]);
        }
        self.op(opcode, 16, &places);
        match flag {
            Some(code) => self.read_flag(to, code),
            None => self.copy(to, output),
        }
        Some(())
    }
}
