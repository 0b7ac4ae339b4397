//! Merges the assembler's output into the compiled object, once the snippets have their final places.

use cranelift_entity::SecondaryMap;

use crate::abi;
use crate::assembler::Assembled;
use crate::model::{
    Binding, Definition, Error, Object, Relocation, Section, SectionId, SymbolId, SymbolKind, Target, Visibility,
};
use crate::source::{Deferred, PRIVATE_PREFIX};

/// Where each of the assembler's sections starts in our object.
type Places = SecondaryMap<SectionId, Option<(SectionId, u64)>>;

impl Object {
    /// Adds all that `assembled` holds except the snippets' bytes, which are already at `snippet_places`.
    ///
    /// Names that the assembly leaves undefined resolve to this object's symbols and named labels, so define those
    /// first. A snippet that was not emitted has no place; it is an error if other assembly refers into it.
    pub fn import(&mut self, assembled: &Assembled, snippet_places: &[Option<(SectionId, u64)>]) -> Result<(), Error> {
        let theirs = &assembled.object;
        let mut places = Places::new();
        for (&section, &place) in assembled.snippets.iter().zip(snippet_places) {
            places[section] = place;
        }
        let mut aliased = SecondaryMap::new();
        for (section, name) in &assembled.aliases {
            let symbol = self.symbol(name);
            let Definition::At { section: home, offset } = self[symbol].definition else {
                return Err(self[symbol].error("is aliased in assembly, but lies in no section"));
            };
            places[*section] = Some((home, offset));
            aliased[*section] = Some(symbol);
        }
        self.import_sections(theirs, &mut places);
        let symbols = self.import_symbols(theirs, &places, &aliased)?;
        let dangling = || Error("assembly refers to a label in inline assembly that was removed as dead code".into());
        for (id, section) in theirs.sections() {
            let Some((home, start)) = places[id] else { continue };
            for relocation in &section.relocations {
                let (target, base) = match relocation.target {
                    Target::Symbol(symbol) => (Target::Symbol(symbols[symbol].ok_or_else(dangling)?), 0),
                    Target::Section(section) => places[section]
                        .map(|(section, offset)| (Target::Section(section), offset))
                        .ok_or_else(dangling)?,
                };
                let addend = relocation.addend.wrapping_add(base as i64);
                self[home].relocations.push(Relocation {
                    offset: start + relocation.offset,
                    target,
                    addend,
                    ..*relocation
                });
            }
        }
        // Linkers expect the relocations of a section in order.
        for section in self.sections.values_mut() {
            section.relocations.sort_by_key(|relocation| relocation.offset);
        }
        self.apply(&assembled.deferred)
    }

    fn import_sections(&mut self, theirs: &Object, places: &mut Places) {
        let mut is_referred_to = SecondaryMap::new();
        for symbol in theirs.symbols.values() {
            if let Definition::At { section, .. } = symbol.definition {
                is_referred_to[section] = true;
            }
        }
        for relocation in theirs.sections.values().flat_map(|section| &section.relocations) {
            if let Target::Section(section) = relocation.target {
                is_referred_to[section] = true;
            }
        }
        // A section that is linked to another needs that one's place first.
        for is_linked in [false, true] {
            for (id, section) in theirs.sections().filter(|(_, section)| section.linked_to.is_some() == is_linked) {
                let is_default = matches!(&section.name[..], b".text" | b".data" | b".bss");
                // The assembler's note describes the instructions that it saw, which are not the whole object's.
                if section.name.starts_with(PRIVATE_PREFIX.as_bytes())
                    || (is_default && section.size() == 0 && !is_referred_to[id])
                    || section.name == b".note.gnu.property"
                {
                    continue;
                }
                let mut shape = Section::new(section.name.clone(), section.kind, section.flags);
                if section.name == b".eh_frame" {
                    shape.kind = self.machine.unwind_section_type();
                }
                shape.entry_size = section.entry_size;
                shape.group = section.group.map(|signature| self.symbol(theirs[signature].name()));
                shape.linked_to = section.linked_to.and_then(|linked| Some(places[linked]?.0));
                // Pieces of a mergeable section are named by offsets that the assembler has already chosen.
                let home = if section.has_flag(abi::SHF_MERGE) {
                    self.add_section(shape)
                } else {
                    self.find_or_add_section(shape)
                };
                let offset = if section.is_bss() {
                    self[home].append_zeros(section.size(), section.align)
                } else {
                    self[home].append(&section.bytes, section.align)
                };
                places[id] = Some((home, offset));
            }
        }
    }

    fn import_symbols(
        &mut self,
        theirs: &Object,
        places: &Places,
        aliased: &SecondaryMap<SectionId, Option<SymbolId>>,
    ) -> Result<SecondaryMap<SymbolId, Option<SymbolId>>, Error> {
        let mut symbols = SecondaryMap::new();
        for (id, symbol) in theirs.symbols().filter(|(_, symbol)| !symbol.name.starts_with(PRIVATE_PREFIX.as_bytes())) {
            let (mut kind, mut size) = (symbol.kind, symbol.size);
            let definition = match symbol.definition {
                Definition::At { section, offset } => {
                    let Some((home, start)) = places[section] else { continue };
                    if let Some(original) = aliased[section] {
                        (kind, size) = (self[original].kind, self[original].size);
                    }
                    Definition::At { section: home, offset: start + offset }
                }
                other => other,
            };
            let ours =
                if symbol.name.is_empty() { self.add_label(Definition::Undefined) } else { self.symbol(&symbol.name) };
            symbols[id] = Some(ours);
            let ours = &mut self[ours];
            if symbol.is_defined() {
                if ours.is_defined() {
                    return Err(ours.error("is defined both by assembly and by compiled code"));
                }
                (ours.definition, ours.binding, ours.size) = (definition, symbol.binding, size);
            }
            ours.keep |= symbol.keep && !ours.is_local();
            if kind != SymbolKind::Unknown {
                ours.kind = kind;
            }
            if symbol.visibility != Visibility::Default {
                ours.visibility = symbol.visibility;
            }
        }
        Ok(symbols)
    }

    fn apply(&mut self, deferred: &Deferred) -> Result<(), Error> {
        for name in &deferred.exported {
            let symbol = self.symbol(name);
            if self[symbol].is_local() {
                self[symbol].binding = Binding::Global;
            }
        }
        for name in &deferred.weak {
            let symbol = self.symbol(name);
            self[symbol].binding = Binding::Weak;
        }
        for (name, versioned) in &deferred.versions {
            let original = self.symbol(name);
            let is_defined = self[original].is_defined();
            // `@@@` is the default version of a definition, and a plain version of a reference.
            let mut versioned = versioned.clone();
            if let Some(at) = versioned.windows(3).position(|window| window == b"@@@") {
                versioned.drain(at..at + if is_defined { 1 } else { 2 });
            }
            if is_defined {
                let copy = self.symbol(&versioned);
                if self[copy].is_defined() {
                    return Err(self[copy].error("is defined twice"));
                }
                self[copy] = self[original].clone();
                self[copy].name = versioned.into();
            } else {
                self[original].name = versioned.into();
            }
        }
        Ok(())
    }
}
