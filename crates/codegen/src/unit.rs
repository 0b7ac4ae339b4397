//! What all the functions of a module share: options, module flags and the names of symbols.

use std::borrow::Cow;
use std::ffi::OsString;

use limpid_ir::*;
use limpid_mir::Symbol;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Whether to spend time on better code. Off for `-O0`.
    pub optimize: bool,
    /// Write assembly instead of an object.
    pub assembly: bool,
    /// Overrides each function's `"target-cpu"`.
    pub cpu: Option<String>,
    /// Like `+avx2,-fma`, applied after each function's own features.
    pub features: Option<String>,
    pub function_sections: bool,
    pub data_sections: bool,
    /// With the two above, sections repeat a name instead of ending in their symbol's.
    pub repeat_section_names: bool,
    pub zeros_outside_bss: bool,
    /// Put a trap where control cannot reach.
    pub trap_unreachable: bool,
    /// The alignment of loops in bytes, instead of the target's.
    pub loop_alignment: Option<u32>,
    /// Compute invariants inside a cycle that would otherwise run out of registers.
    pub sink_into_cycles: bool,
    /// For the assembler that takes inline and module assembly.
    pub assembler_arguments: Vec<OsString>,
    /// Prove each register allocation right.
    pub check_allocation: bool,
    /// Note where variables are, for [`crate::survey_variables`].
    pub survey_variables: bool,
    /// Skip freeing the module, for a process that is about to exit.
    pub leak_module: bool,
}

/// Something in the module that cannot be compiled.
#[derive(Debug)]
pub struct Error {
    pub message: String,
    pub function: Option<String>,
    /// `file:line:column` in the original source, if the module has debug info.
    pub place: Option<String>,
}

impl Error {
    pub fn new(message: impl ToString) -> Error {
        Error { message: message.to_string(), function: None, place: None }
    }

    pub(crate) fn within(self, cx: &Context, function: &Function, loc: Option<Loc>) -> Error {
        let place = loc.map(|loc| function.location(loc)).and_then(|location| {
            let file = cx.node(cx.node(location.scope)?.reference(Field::File)?)?;
            let name = String::from_utf8_lossy(cx.md_string(file.reference(Field::Filename)?)?);
            Some(format!("{name}:{}:{}", location.line, location.column))
        });
        Error {
            function: Some(String::from_utf8_lossy(&cx.global(function.global()).name).into_owned()),
            place,
            ..self
        }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.place.iter().try_for_each(|place| write!(f, "{place}: "))?;
        self.function.iter().try_for_each(|function| write!(f, "in function '{function}': "))?;
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub struct Unit<'a> {
    pub cx: &'a Context,
    pub options: &'a Options,
    /// The code may end up in a shared library.
    pub is_shared: bool,
    /// In the medium code model, the most bytes that a variable near the code has.
    pub(crate) large_data_threshold: Option<u64>,
    /// Some function builds a trampoline.
    pub(crate) needs_executable_stack: bool,
    /// `None` if the module wants no debug info.
    pub(crate) dwarf: Option<limpid_debuginfo::Version>,
}

impl<'a> Unit<'a> {
    pub(crate) fn new(cx: &'a Context, options: &'a Options) -> Result<Unit<'a>, Error> {
        let mut unit = Unit {
            cx,
            options,
            is_shared: false,
            needs_executable_stack: false,
            large_data_threshold: None,
            dwarf: limpid_debuginfo::Version::of(cx),
        };
        unit.is_shared = unit.flag("PIC Level") != 0 && unit.flag("PIE Level") == 0;
        if unit.flag("Code Model") == CodeModel::Medium as u64 && cx.triple.starts_with("x86_64") {
            let stated = cx.module_flag("Large Data Threshold").and_then(|value| cx.md_unsigned(value));
            unit.large_data_threshold = Some(stated.unwrap_or(1 << 16));
        } else if unit.flag("Code Model") > CodeModel::Small as u64 {
            return Err(Error::new("only the small code model is supported, and on x86-64 the medium one"));
        }
        if cx.layout.big_endian || cx.layout.pointer_bits(0) != 64 {
            return Err(Error::new("the data layout must be little-endian, with 64-bit pointers"));
        }
        Ok(unit)
    }

    /// A numeric module flag, or zero.
    pub fn flag(&self, key: &str) -> u64 {
        self.cx.module_flag(key).and_then(|value| self.cx.md_unsigned(value)).unwrap_or(0)
    }

    /// Whether `global` is at a fixed distance from the code, so that no table is needed to find it.
    pub fn is_nearby(&self, global: Global) -> bool {
        let data = self.cx.global(global);
        let is_ours = !data.is_declaration() && data.linkage != Linkage::AvailableExternally;
        let is_hidden = data.linkage.is_local() || data.visibility != Visibility::Default;
        let is_plain = data.linkage != Linkage::ExternWeak && !matches!(data.kind, GlobalKind::IFunc(_));
        is_plain && !self.is_large(global) && (is_hidden || (data.dso_local && is_ours && !self.is_shared))
    }

    /// Whether `global` is a variable that may lie further than 2 GiB from the code.
    pub(crate) fn is_large(&self, global: Global) -> bool {
        let data = self.cx.global(global);
        self.large_data_threshold.is_some_and(|threshold| {
            // A declaration need not know the size.
            let is_small =
                self.cx.is_sized(data.value_type) && (1..=threshold).contains(&self.cx.size_of(data.value_type));
            data.as_function().is_none() && data.tls.is_none() && !is_small
        })
    }

    pub fn global_name(&self, global: Global) -> Cow<'a, [u8]> {
        let data = self.cx.global(global);
        let name = match data.name.strip_prefix(b"\x01") {
            Some(literal) if data.linkage != Linkage::Private => return literal.into(),
            _ if data.name.is_empty() => format!("__unnamed_{}", global.index()).into_bytes().into(),
            _ => Cow::from(&*data.name),
        };
        if data.linkage == Linkage::Private { [b".L_", &*name].concat().into() } else { name }
    }

    /// The name of the symbol that a [`Symbol::Named`] stands for.
    pub fn name_of(&self, value: Value) -> Cow<'a, [u8]> {
        match self.cx.constant(value) {
            Some(Constant::Global(global) | Constant::DsoLocalEquivalent(global) | Constant::NoCfi(global)) => {
                self.global_name(global)
            }
            Some(Constant::External { name, .. }) => name.into(),
            Some(Constant::BlockAddress { function, label }) => address_label(function, label).into(),
            _ => unreachable!("only these constants have symbols"),
        }
    }

    /// A constant address as the thing that has a symbol, and an offset from that.
    pub fn symbolic(&self, value: Value) -> Option<(Value, i64)> {
        match self.cx.constant(value)? {
            Constant::Global(global) | Constant::DsoLocalEquivalent(global) | Constant::NoCfi(global) => {
                Some((global.into(), 0))
            }
            Constant::External { .. } | Constant::BlockAddress { .. } => Some((value, 0)),
            Constant::Expr(ConstExpr { op: Op::Gep(source), operands, .. }) if operands[0].as_global().is_some() => {
                Some((operands[0], self.cx.gep_offset(*source, &operands[1..], |_, _| {})))
            }
            _ => None,
        }
    }
}

pub(crate) fn address_label(function: Global, label: u32) -> Vec<u8> {
    format!(".Laddress{}_{label}", function.index()).into_bytes()
}

/// The names by which assembly text refers to things that belong to one function.
pub struct Labels<'a> {
    pub unit: &'a Unit<'a>,
    pub function: Global,
    /// The function's literals, in the order that numbers them.
    pub(crate) literals: &'a [Value],
}

impl Labels<'_> {
    pub fn block(&self, block: Block) -> String {
        format!(".Lblock{}_{}", self.function.index(), block.index())
    }

    pub(crate) fn name(&self, symbol: Symbol) -> Cow<'_, [u8]> {
        let own = |kind: &str, index: usize| format!(".L{kind}{}_{index}", self.function.index()).into_bytes().into();
        match symbol {
            Symbol::Named(value) => self.unit.name_of(value),
            Symbol::Literal(value) => {
                own("literal", self.literals.iter().position(|&other| other == value).unwrap_or(0))
            }
            Symbol::JumpTable(table) => own("table", table as usize),
        }
    }

    /// Appends the name of `symbol`, quoted if need be.
    pub fn write(&self, out: &mut Vec<u8>, symbol: Symbol) {
        limpid_elf::write_symbol_name(out, &self.name(symbol));
    }
}
