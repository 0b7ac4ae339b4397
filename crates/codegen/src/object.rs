//! Puts compiled functions and the module's data together as one object.

mod code;
mod data;
mod sections;
mod tables;

use limpid_elf::{Assembled, Binding, Definition, Object, Section, SectionId, SymbolId, SymbolKind, abi};
use limpid_ir::{Constant, EntityRef, Global, GlobalKind, Linkage, Value, Visibility};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::pipeline::CompiledFunction;
use crate::{Error, Target, Unit};

struct Builder<'a> {
    unit: &'a Unit<'a>,
    target: &'a dyn Target,
    object: Object,
    /// Indexed by global, and made on first demand.
    symbols: Vec<Option<SymbolId>>,
    /// What `llvm.used` asks the linker to keep.
    retained: FxHashSet<Global>,
    named_sections: FxHashMap<(Vec<u8>, Option<SymbolId>), SectionId>,
    literals: FxHashMap<Value, SymbolId>,
    /// Constants whose space is reserved, to be written once every symbol has its place.
    unwritten: Vec<(SectionId, u64, Value)>,
}

pub(crate) fn build(
    unit: &Unit<'_>,
    target: &dyn Target,
    mut functions: Vec<CompiledFunction>,
    assembled: Option<&Assembled>,
) -> Result<Vec<u8>, Error> {
    let cx = unit.cx;
    let mut builder = Builder {
        unit,
        target,
        object: Object::new(target.machine()),
        symbols: vec![None; cx.global_count()],
        retained: listed(unit, b"llvm.used").filter_map(|entry| unit.symbolic(entry)?.0.as_global()).collect(),
        named_sections: FxHashMap::default(),
        literals: FxHashMap::default(),
        unwritten: Vec::new(),
    };
    builder.object.source_name = cx
        .source_filename
        .iter()
        .flat_map(|path| path.rsplit(|&byte| byte == b'/').next())
        .flatten()
        .copied()
        .collect();
    let snippet_places = builder.place_functions(&mut functions);
    builder.place_variables()?;
    builder.place_constructors();
    builder.define_aliases()?;
    builder.add_unwind_tables(&functions);
    builder.write_constants()?;
    builder.relocate_functions(&functions);
    builder.add_debug_info(&functions);
    builder.add_notes();
    let mut object = builder.object;
    if let Some(assembled) = assembled {
        object.import(assembled, &snippet_places).map_err(Error::new)?;
    }
    if unit.options.assembly { object.write_assembly() } else { object.write_elf() }.map_err(Error::new)
}

/// The members of an array such as `llvm.used`.
fn listed<'a>(unit: &Unit<'a>, name: &[u8]) -> impl Iterator<Item = Value> + 'a {
    let cx = unit.cx;
    let array = cx.global_named(name).and_then(|global| cx.global(global).as_variable()?.initializer);
    (0..).map_while(move |index| cx.constant_member(array?, index))
}

impl Builder<'_> {
    fn global_symbol(&mut self, global: Global) -> SymbolId {
        if let Some(id) = self.symbols[global.index()] {
            return id;
        }
        let data = self.unit.cx.global(global);
        let id = self.object.symbol(&self.unit.global_name(global));
        self.symbols[global.index()] = Some(id);
        let is_ours = !data.is_declaration() && data.linkage != Linkage::AvailableExternally;
        let symbol = &mut self.object[id];
        // An assembler name can make a declaration stand for a definition that is already there.
        if !is_ours && symbol.is_defined() {
            return id;
        }
        symbol.binding = match data.linkage {
            Linkage::Private => Binding::Label,
            Linkage::Internal => Binding::Local,
            Linkage::LinkOnce | Linkage::LinkOnceOdr | Linkage::Weak | Linkage::WeakOdr | Linkage::ExternWeak => {
                Binding::Weak
            }
            _ => Binding::Global,
        };
        symbol.visibility = match data.visibility {
            Visibility::Default => limpid_elf::Visibility::Default,
            Visibility::Hidden => limpid_elf::Visibility::Hidden,
            Visibility::Protected => limpid_elf::Visibility::Protected,
        };
        symbol.kind = match data.kind {
            _ if data.tls.is_some() => SymbolKind::ThreadLocal,
            _ if !is_ours => SymbolKind::Unknown,
            GlobalKind::IFunc(_) => SymbolKind::Indirect,
            _ if self.unit.cx.as_function_type(data.value_type).is_some() => SymbolKind::Function,
            _ => SymbolKind::Data,
        };
        id
    }

    /// The symbol of a global, an external function or a block address.
    fn named_symbol(&mut self, value: Value) -> SymbolId {
        match self.unit.cx.constant(value) {
            Some(Constant::Global(global)) => self.global_symbol(global),
            _ => self.object.symbol(&self.unit.name_of(value)),
        }
    }

    fn define(&mut self, global: Global, section: SectionId, offset: u64, size: u64) {
        let id = self.global_symbol(global);
        (self.object[id].definition, self.object[id].size) = (Definition::At { section, offset }, size);
    }

    fn define_label(&mut self, name: &[u8], definition: Definition) {
        let id = self.object.symbol(name);
        (self.object[id].binding, self.object[id].definition) = (Binding::Label, definition);
    }

    fn define_aliases(&mut self) -> Result<(), Error> {
        let cx = self.unit.cx;
        for (global, data) in cx.globals() {
            let (GlobalKind::Alias(aliasee) | GlobalKind::IFunc(aliasee)) = data.kind else { continue };
            let (mut sum, mut steps) = (self.evaluate(aliasee)?, 0..cx.global_count());
            while let Some(GlobalKind::Alias(next)) =
                sum.plus.and_then(Value::as_global).map(|base| &cx.global(base).kind)
                && steps.next().is_some()
            {
                let inner = self.evaluate(*next)?;
                sum = data::Sum { offset: sum.offset.wrapping_add(inner.offset), ..inner };
            }
            let (base, id) = (sum.plus.map(|base| self.named_symbol(base)), self.global_symbol(global));
            let (definition, size) = base
                .map_or((Definition::Absolute(0), 0), |base| (self.object[base].definition, self.object[base].size));
            self.object[id].definition = match definition {
                Definition::At { section, offset } => {
                    Definition::At { section, offset: offset.wrapping_add_signed(sum.offset) }
                }
                Definition::Absolute(_) => Definition::Absolute(sum.offset as u64),
                _ => {
                    return Err(Error::new(format!(
                        "the alias '{}' does not point to a definition",
                        data.name.escape_ascii()
                    )));
                }
            };
            let is_function = cx.as_function_type(data.value_type).is_some();
            self.object[id].size = if is_function { size } else { cx.size_of(data.value_type) };
            if base.is_some_and(|base| self.object[base].kind == SymbolKind::Indirect) {
                self.object[id].kind = SymbolKind::Indirect;
            }
        }
        Ok(())
    }

    fn add_notes(&mut self) {
        let cx = self.unit.cx;
        let mut comment =
            Section::new(".comment", abi::SHT_PROGBITS, abi::SectionFlags(abi::SHF_MERGE.0 | abi::SHF_STRINGS.0));
        comment.entry_size = 1;
        // GNU as objects to any flags on this section.
        if self.unit.options.assembly {
            (comment.flags, comment.entry_size) = (abi::SectionFlags(0), 0);
        }
        let producers =
            cx.named_metadata("llvm.ident").iter().filter_map(|&entry| cx.md_string(cx.node(entry)?.operand(0)?));
        for text in [concat!("limpid ", env!("CARGO_PKG_VERSION")).as_bytes()].into_iter().chain(producers) {
            comment.bytes.extend(text.iter().chain(&[0]));
        }
        self.object.add_section(comment);
        let stack = if self.unit.needs_executable_stack { abi::SHF_EXECINSTR } else { abi::SectionFlags(0) };
        self.object.add_section(Section::new(".note.GNU-stack", abi::SHT_PROGBITS, stack));
        self.target.add_notes(self.unit, &mut self.object);
    }
}
