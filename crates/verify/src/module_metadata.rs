//! Named metadata, and the module's flags.

use limpid_ir::*;
use rustc_hash::FxHashMap;

use crate::{Check, Place, Verifier, at, ensure};

/// How a flag combines with another module's when the two are linked.
mod behaviour {
    pub const ERROR: u64 = 1;
    pub const REQUIRE: u64 = 3;
    pub const APPEND: u64 = 5;
    pub const APPEND_UNIQUE: u64 = 6;
    pub const MAX: u64 = 7;
    pub const MIN: u64 = 8;
}

impl<'a> Verifier<'a> {
    pub(crate) fn named_metadata(&mut self) -> Check {
        let cx = self.cx;
        let mut flags = FxHashMap::default();
        for (name, operands) in &cx.named_metadata {
            self.roots.extend(operands);
            for &md in operands {
                let check = match &**name {
                    b"llvm.ident" | b"llvm.commandline" => {
                        let fits =
                            matches!(self.tuple(Some(md)).as_deref(), Some(&[text]) if self.string(text).is_some());
                        ensure(fits, "this must hold exactly one string")
                    }
                    b"llvm.dbg.cu" => ensure(
                        cx.node(md).is_some_and(|node| node.kind == NodeKind::CompileUnit),
                        "llvm.dbg.cu lists compile units",
                    ),
                    b"llvm.module.flags" => self.module_flag(md, &mut flags),
                    _ => Ok(()),
                };
                at(Place::Node(md), check)?;
            }
        }
        for &md in cx.named_metadata("llvm.module.flags") {
            let Some(flag) = cx.node(md) else { continue };
            if flag.operand(0).and_then(|md| cx.md_unsigned(md)) == Some(behaviour::REQUIRE) {
                let is_met = matches!(self.tuple(flag.operand(2)).as_deref(), Some(&[key, value])
                    if self.string(key).and_then(|key| flags.get(key)) == Some(&value));
                at(Place::Node(md), ensure(is_met, "this requires a flag and a value that the module does not have"))?;
            }
        }
        Ok(())
    }

    fn module_flag(&self, md: Md, flags: &mut FxHashMap<&'a [u8], Option<Md>>) -> Check {
        let Some(&[behaviour, key, value]) = self.tuple(Some(md)).as_deref() else {
            fail!("a module flag has a behaviour, a key and a value");
        };
        let Some(key) = self.string(key) else { fail!("a module flag's key must be a string") };
        let is_integer = self.integer(value).is_some();
        match behaviour.and_then(|md| self.cx.md_unsigned(md)) {
            Some(behaviour::REQUIRE) => return Ok(()),
            Some(behaviour::APPEND | behaviour::APPEND_UNIQUE) => {
                require!(self.tuple(value).is_some(), "only a list can be appended to")
            }
            Some(behaviour::MAX | behaviour::MIN) => require!(is_integer, "only integers have a minimum or maximum"),
            Some(behaviour::ERROR..behaviour::APPEND) => {}
            _ => fail!("a module flag's behaviour is an integer from 1 to 8"),
        }
        require!(flags.insert(key, value).is_none(), "the module has the flag \"{}\" twice", key.escape_ascii());
        match key {
            b"wchar_size" | b"SemanticInterposition" => ensure(is_integer, "this flag needs an integer"),
            b"CG Profile" => {
                let is_function = |md: Option<Md>| {
                    md.is_none_or(|md| self.cx.md_constant(md).and_then(|value| self.base_global(value)).is_some())
                };
                let is_edge = |edge| {
                    matches!(self.tuple(edge).as_deref(), Some(&[caller, callee, count])
                        if is_function(caller) && is_function(callee) && self.integer(count).is_some())
                };
                ensure(
                    self.tuple(value).is_some_and(|edges| edges.into_iter().all(is_edge)),
                    "a call graph profile lists callers, callees and counts",
                )
            }
            _ => Ok(()),
        }
    }
}
