//! Atomic accesses to types that the target cannot access atomically as they are.

use limpid_ir::*;

use crate::Legalizer;

/// The number that the C library gives an ordering.
fn c_ordering(ordering: Ordering) -> u128 {
    match ordering {
        Ordering::NotAtomic | Ordering::Unordered | Ordering::Monotonic => 0,
        Ordering::Acquire => 2,
        Ordering::Release => 3,
        Ordering::AcqRel => 4,
        Ordering::SeqCst => 5,
    }
}

impl Legalizer<'_, '_> {
    /// The type that an atomic instruction accesses.
    pub(crate) fn accessed_type(&self, op: Op, ty: Type, operands: &[Value]) -> Type {
        match op {
            Op::Store(_) => self.ty(operands[0]),
            Op::CmpXchg(..) => self.ty(operands[1]),
            _ => ty,
        }
    }

    pub(crate) fn exchanges_natively(&self, ty: Type) -> bool {
        let access = Access::plain(Align::ONE);
        self.target.supports(Op::CmpXchg(access, Ordering::Monotonic), ty, Type::PTR)
    }

    pub(crate) fn atomic(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Option<Value> {
        let accessed = self.accessed_type(op, ty, operands);
        let integer = Type::int(self.cx.bits_of(accessed) as u32);
        if !accessed.is_int() && !accessed.is_pointer() {
            let operands: crate::build::Values = operands
                .iter()
                .map(|&operand| if self.ty(operand) == accessed { self.bitcast(operand, integer) } else { operand })
                .collect();
            let result = self.make_with(op, if ty == Type::VOID { ty } else { integer }, flags, &operands);
            return Some(if ty == Type::VOID { result } else { self.bitcast(result, ty) });
        }
        if self.is_legal(accessed) || (accessed == Type::I128 && self.target.supports(op, accessed, Type::PTR)) {
            return None;
        }
        if accessed != Type::I128 {
            return Some(self.unsupported(format!("an atomic access to {accessed:?}"), ty));
        }
        let order = |ordering: Ordering| self.cx.int(Type::I32, c_ordering(ordering));
        Some(match op {
            Op::Load(access) if self.exchanges_natively(accessed) => {
                let (zero, pair) = (self.cx.zero(ty), self.cx.literal_struct(&[ty, Type::I1], false));
                let outcome = self.make(Op::CmpXchg(access, access.ordering), pair, &[operands[0], zero, zero]);
                self.member(outcome, 0)
            }
            Op::Load(access) => self.call("__atomic_load_16", ty, &[operands[0], order(access.ordering)]),
            Op::Store(access) => {
                self.call("__atomic_store_16", ty, &[operands[1], operands[0], order(access.ordering)])
            }
            Op::CmpXchg(access, failure) => {
                let orders = [order(access.ordering), order(failure)];
                let (slot, align) = self.temporary(accessed);
                self.store_at(operands[1], slot, 0, align, Flags::empty());
                let stored = self.call(
                    "__atomic_compare_exchange_16",
                    Type::I1,
                    &[operands[0], slot, operands[2], orders[0], orders[1]],
                );
                let seen = self.load_at(accessed, slot, 0, align, Flags::empty());
                self.structure(ty, &[seen, stored])
            }
            _ => unreachable!("other wide updates have become loops"),
        })
    }
}
