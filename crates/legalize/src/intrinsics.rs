//! Decides what becomes of each intrinsic call.

use limpid_ir::Intrinsic::*;
use limpid_ir::{
    Attr, AttrKind, AttrList, CallSiteData, Constant, Flags, FloatPredicate, InlineAsm, Intrinsic, Op, Type, Value,
};

use crate::Legalizer;
use crate::build::Values;

impl Legalizer<'_, '_> {
    fn as_assembly(&mut self, intrinsic: Intrinsic, ty: Type, args: &[Value]) -> Option<Value> {
        let (cx, (text, constraints)) = (self.cx, self.target.assembly_for(intrinsic)?);
        let (signature, text, constraints) =
            (cx.function_type(ty, &[Type::PTR], false), text.as_bytes().into(), constraints.as_bytes().into());
        let assembly = InlineAsm {
            signature,
            text,
            constraints,
            side_effects: true,
            align_stack: false,
            intel_dialect: false,
            can_unwind: false,
        };
        let function = (intrinsic == SjljSetjmp).then_some(Attr::Flag(AttrKind::ReturnsTwice)).into_iter().collect();
        let attrs = cx.intern_attrs(AttrList { function, ..AttrList::default() });
        let site = cx.intern_call_site(CallSiteData { attrs, ..CallSiteData::plain(signature) });
        let callee = cx.intern_constant(Type::PTR, Constant::InlineAsm(&assembly));
        Some(self.call_made((cx.call_op(callee, site), callee), ty, args))
    }

    pub(crate) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        op: Op,
        ty: Type,
        flags: Flags,
        args: &[Value],
    ) -> Option<Value> {
        match intrinsic {
            Memcpy | MemcpyInline | Memmove | Memset | MemsetInline => {
                return Some(self.memory_intrinsic(intrinsic, flags, args));
            }
            Expect
            | ExpectWithProbability
            | Annotation
            | PtrAnnotation
            | AdjustTrampoline
            | LaunderInvariantGroup
            | StripInvariantGroup
            | ArithmeticFence => return Some(args[0]),
            ClearCache if !self.cx.triple.starts_with("x86") => return Some(self.call("__clear_cache", ty, args)),
            SjljSetjmp | SjljLongjmp => return self.as_assembly(intrinsic, ty, args),
            InitTrampoline => return Some(self.write_trampoline(args[0], args[1], args[2])),
            IsConstant => return Some(Value::FALSE),
            ObjectSize => return Some(self.cx.signed_int(ty, if self.cx.is_zero(args[1]) { -1 } else { 0 })),
            InvariantStart => return Some(self.cx.poison(ty)),
            PtrMask => {
                let address = self.make(Op::PtrToInt, self.ty(args[1]), &args[..1]);
                let masked = self.binary(Op::And, address, args[1]);
                return Some(self.make(Op::IntToPtr, ty, &[masked]));
            }
            LoadRelative => {
                let entry = self.make(Op::Gep(Type::I8), ty, args);
                let offset = self.load_at(Type::I32, entry, 0, self.cx.align_of(Type::I32), Flags::empty());
                return Some(self.make(Op::Gep(Type::I8), ty, &[args[0], offset]));
            }
            MaskedLoad | MaskedStore => return Some(self.masked_registers(intrinsic == MaskedLoad, args)),
            Constrained => return Some(self.unconstrained(ty, args)),
            _ if (ReduceAdd..=ReduceFMin).contains(&intrinsic) => return Some(self.reduce(intrinsic, flags, args)),
            _ if !(Abs..=Canonicalize).contains(&intrinsic) => return Option::None,
            _ => {}
        }
        let source = self.ty(args[0]);
        if self.is_legal(source) && self.target.supports(op, ty, source) {
            return Option::None;
        }
        let is_vector = self.cx.as_vector(source).is_some();
        let by_registers = is_vector.then(|| self.by_registers(op, ty, flags, args)).flatten();
        let inline = by_registers
            .or_else(|| self.arithmetic_intrinsic(intrinsic, ty, args))
            .or_else(|| self.inline_float_intrinsic(intrinsic, ty, flags, args));
        Some(match inline {
            Some(value) => value,
            _ if is_vector => self.by_lanes(op, ty, flags, args),
            _ if source.is_int() => self.bit_intrinsic(intrinsic, args[0]),
            _ => self.math_call(intrinsic, ty, args),
        })
    }

    /// The plain form of a constrained operation. Nothing after this point reorders or folds it.
    fn unconstrained(&mut self, ty: Type, args: &[Value]) -> Value {
        let callee = self.ed.operand(self.at, 0).as_global().map_or(&[][..], |global| &self.cx.global(global).name);
        let name = String::from_utf8_lossy(callee);
        let stem = name.split('.').nth(3).unwrap_or_default();
        let operands: Values = args.iter().copied().filter(|&arg| self.ty(arg) != Type::METADATA).collect();
        let predicate = || match self.cx.constant(args[2])? {
            Constant::Metadata(md) => FloatPredicate::from_name(std::str::from_utf8(self.cx.md_string(md)?).ok()?),
            _ => Option::None,
        };
        let plain = Op::BINARY.iter().chain(&Op::CASTS).copied().find(|op| op.name() == stem && *op != Op::Trunc);
        let op = if stem.starts_with("fcmp") { predicate().map(Op::FCmp) } else { plain };
        match (op, Intrinsic::from_name(stem)) {
            (Some(op), _) => self.make(op, ty, &operands),
            (_, Some(intrinsic)) => self.call_intrinsic(intrinsic, ty, &operands),
            _ => self.unsupported(format!("the intrinsic {name}"), ty),
        }
    }

    fn reduce(&mut self, intrinsic: Intrinsic, flags: Flags, args: &[Value]) -> Value {
        let (mut vector, start) = (args[args.len() - 1], &args[..args.len() - 1]);
        let combine = |this: &mut Self, a: Value, b: Value| {
            let op = match intrinsic {
                ReduceAdd => Op::Add,
                ReduceMul => Op::Mul,
                ReduceAnd => Op::And,
                ReduceOr => Op::Or,
                ReduceXor => Op::Xor,
                ReduceFAdd => Op::FAdd,
                ReduceFMul => Op::FMul,
                ReduceFMax => return this.apply(MaxNum, &[a, b]),
                ReduceFMin => return this.apply(MinNum, &[a, b]),
                _ => return this.apply([SMax, SMin, UMax, UMin][intrinsic as usize - ReduceSMax as usize], &[a, b]),
            };
            this.make_with(op, this.ty(a), flags, &[a, b])
        };
        if let (Some(_), ReduceAnd | ReduceOr) = (self.as_mask(vector), intrinsic) {
            let bits = self.bitcast(vector, Type::int(self.length(self.ty(vector))));
            let (predicate, expected) = if intrinsic == ReduceAnd {
                (limpid_ir::IntPredicate::Eq, -1)
            } else {
                (limpid_ir::IntPredicate::Ne, 0)
            };
            return self.compare_with(predicate, bits, expected);
        }
        let any_order = start.is_empty() || flags.contains(Flags::REASSOC);
        while let Some(half) =
            Some(self.length(self.ty(vector))).filter(|length| length % 2 == 0).map(|length| length / 2)
            && any_order
            && half > 1
            && self.register_lanes(self.ty(vector)).is_some()
        {
            let [low, high] = [0, half].map(|first| self.slice(vector, first, half));
            vector = combine(self, low, high);
        }
        let lanes = self.lanes(vector);
        start.iter().copied().chain(lanes).reduce(|a, b| combine(self, a, b)).expect("a vector has a lane")
    }
}
