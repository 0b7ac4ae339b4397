//! Constants, each checked once however often it is used.

use limpid_ir::*;

use crate::{Check, Place, Verifier, at, ensure};

/// Arrays that tell the compiler something and have no address in the program.
pub const COMPILER_ARRAYS: [&[u8]; 4] =
    [b"llvm.used", b"llvm.compiler.used", b"llvm.global_ctors", b"llvm.global_dtors"];

impl Verifier<'_> {
    /// Checks a value in any role but that of a callee.
    #[inline]
    pub(crate) fn constant(&mut self, value: Value) -> Check {
        match self.cx.constant(value) {
            None | Some(Constant::Int(_) | Constant::Float(_) | Constant::Data(_)) => Ok(()),
            Some(Constant::Global(global)) => self.global_address(global),
            Some(_) => self.composite_constant(value),
        }
    }

    fn global_address(&self, global: Global) -> Check {
        let data = self.cx.global(global);
        require!(!matches!(data.kind, GlobalKind::Removed), "@{} was removed", data.name.escape_ascii());
        if data.name.starts_with(b"llvm.") {
            let has_address = data.as_function().is_none() && !COMPILER_ARRAYS.contains(&&*data.name);
            require!(has_address, "the address of @{} cannot be taken", data.name.escape_ascii());
        }
        Ok(())
    }

    fn composite_constant(&mut self, root: Value) -> Check {
        let cx = self.cx;
        if !self.checked_constants.insert(root) {
            return Ok(());
        }
        let mut pending = vec![root];
        while let Some(value) = pending.pop() {
            let (ty, operands) = (cx.constant_type(value), cx.constant_operands(value));
            let types: Vec<Type> = operands.iter().map(|&operand| cx.constant_type(operand)).collect();
            require!(ty != Type::X86_AMX || cx.is_undef_or_poison(value), "x86_amx has no constants");
            match cx.constant(value) {
                Some(Constant::Expr(expr)) => self.operation(expr.op, ty, expr.flags, &operands, &types)?,
                Some(Constant::Aggregate(_)) => {
                    let fits = cx.member_count(ty) == Some(types.len() as u64)
                        && types.iter().zip(0..).all(|(&member, index)| cx.member_type(ty, index) == Some(member));
                    require!(fits, "a constant's members do not fit its type, {}", self.show(ty));
                }
                Some(Constant::BlockAddress { function, label }) => {
                    self.block_addresses.push((function, label));
                    continue;
                }
                Some(Constant::DsoLocalEquivalent(global)) => {
                    let is_function = cx.as_function_type(cx.global(global).value_type).is_some();
                    require!(is_function, "dso_local_equivalent needs a function");
                }
                Some(Constant::PtrAuth(_)) => {
                    let fits = matches!(types[..], [pointer, Type::I32, Type::I64, ref addresses @ ..]
                        if pointer == ty && ty.is_pointer() && addresses.iter().all(|address| address.is_pointer()));
                    require!(fits, "ptrauth needs a pointer, an i32 key, an i64 discriminator and then pointers");
                }
                Some(Constant::InlineAsm(_)) => fail!("inline assembly can only be called"),
                Some(Constant::Metadata(md)) => self.roots.push(md),
                _ => {}
            }
            for operand in operands {
                match cx.constant(operand) {
                    Some(Constant::Int(_) | Constant::Float(_) | Constant::Global(_)) => self.constant(operand)?,
                    _ => pending.extend(self.checked_constants.insert(operand).then_some(operand)),
                }
            }
        }
        Ok(())
    }

    pub(crate) fn entry_addresses(&self, module: &Module) -> Check {
        self.block_addresses.iter().try_for_each(|&(global, label)| {
            let is_entry = module.body(global).is_some_and(|body| body.address_label(body.entry()) == Some(label));
            at(Place::Global(global), ensure(!is_entry, "the address of an entry block cannot be taken"))
        })
    }
}
