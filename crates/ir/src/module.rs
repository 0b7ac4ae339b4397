//! A module, and the part of it that all its functions share.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::constant::Pooled;
use crate::intern::Interner;
use crate::types::TypeEntry;
use crate::*;

/// Everything in a module but its function bodies.
pub struct Context {
    pub source_filename: Option<Bytes>,
    pub triple: String,
    /// Set it before asking for any type's size: sizes are cached.
    pub layout: DataLayout,
    /// Module-level assembly, each line ending in a newline.
    pub assembly: Vec<u8>,
    pub comdats: PrimaryMap<Comdat, ComdatData>,
    pub named_metadata: Vec<(Bytes, Vec<Md>)>,
    /// An instruction that gives up its line on purpose gets line zero, so that a check can tell it from one that lost it.
    pub marks_dropped_lines: bool,
    pub(crate) globals: PrimaryMap<Global, GlobalData>,
    global_names: FxHashMap<Bytes, Global>,
    pub(crate) types: Interner<TypeEntry>,
    pub(crate) constants: Interner<(Type, Pooled)>,
    pub(crate) attr_lists: Interner<AttrList>,
    pub(crate) call_sites: Interner<CallSiteData>,
    pub(crate) metadata: Interner<Metadata>,
    pub(crate) md_kinds: Interner<Bytes>,
    pub(crate) attachment_lists: Interner<SmallVec<[(MdKind, Md); 2]>>,
    pub(crate) sync_scopes: Interner<Bytes>,
}

impl Default for Context {
    fn default() -> Context {
        let context = Context {
            source_filename: None,
            triple: String::new(),
            layout: DataLayout::default(),
            assembly: Vec::new(),
            comdats: PrimaryMap::new(),
            named_metadata: Vec::new(),
            marks_dropped_lines: false,
            globals: PrimaryMap::new(),
            global_names: FxHashMap::default(),
            types: Interner::default(),
            constants: Interner::default(),
            attr_lists: Interner::starting_with(AttrList::default()),
            call_sites: Interner::default(),
            metadata: Interner::default(),
            md_kinds: Interner::default(),
            attachment_lists: Interner::starting_with(SmallVec::new()),
            sync_scopes: Interner::starting_with(b"singlethread"[..].into()),
        };
        context.sync_scopes.intern(Bytes::default());
        for name in MdKind::FIXED_NAMES {
            context.md_kind(name.as_bytes());
        }
        context
    }
}

impl Context {
    /// Adds a global. The caller makes sure that its name is new or empty.
    pub fn add_global(&mut self, mut data: GlobalData) -> Global {
        if let GlobalKind::Function(header) = &mut data.kind {
            header.intrinsic = Intrinsic::from_symbol(&data.name);
        }
        if !data.name.is_empty() {
            self.global_names.insert(data.name.clone(), self.globals.next_key());
        }
        self.globals.push(data)
    }

    #[inline]
    pub fn global(&self, global: Global) -> &GlobalData {
        &self.globals[global]
    }

    pub fn global_mut(&mut self, global: Global) -> &mut GlobalData {
        &mut self.globals[global]
    }

    pub fn global_named(&self, name: &[u8]) -> Option<Global> {
        self.global_names.get(name).copied()
    }

    /// One more than the largest index of a global.
    pub fn global_count(&self) -> usize {
        self.globals.len()
    }

    /// The globals that have not been removed, in source order.
    pub fn globals(&self) -> impl Iterator<Item = (Global, &GlobalData)> {
        self.globals.iter().filter(|(_, data)| !matches!(data.kind, GlobalKind::Removed))
    }

    /// The attributes of a function; empty for any other global.
    #[inline]
    pub fn function_attrs(&self, global: Global) -> &AttrList {
        self.attrs(self.global(global).as_function().map(|header| header.attrs).unwrap_or_default())
    }

    pub fn named_metadata(&self, name: &str) -> &[Md] {
        self.named_metadata.iter().find(|entry| *entry.0 == *name.as_bytes()).map_or(&[], |entry| &entry.1)
    }

    /// The value of an entry of `!llvm.module.flags`.
    pub fn module_flag(&self, key: &str) -> Option<Md> {
        let mut flags = self.named_metadata("llvm.module.flags").iter().filter_map(|&flag| self.node(flag));
        flags.find(|flag| flag.operand(1).and_then(|md| self.md_string(md)) == Some(key.as_bytes()))?.operand(2)
    }
}

#[derive(Default)]
pub struct Module {
    pub context: Context,
    /// Indexed by [`Global`], and possibly shorter than the list of globals.
    pub bodies: Vec<Option<Function>>,
}

impl Module {
    pub fn body(&self, global: Global) -> Option<&Function> {
        self.bodies.get(global.index())?.as_ref()
    }

    /// Makes `global` a definition, or a declaration.
    pub fn set_body(&mut self, global: Global, body: Option<Function>) {
        if let GlobalKind::Function(header) = &mut self.context.global_mut(global).kind {
            header.defined = body.is_some();
        }
        if self.bodies.len() <= global.index() {
            self.bodies.resize_with(self.context.global_count(), || None);
        }
        self.bodies[global.index()] = body;
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.bodies.iter().flatten()
    }

    /// Deletes a global that nothing but metadata refers to.
    pub fn remove_global(&mut self, global: Global) {
        self.set_body(global, None);
        let data = &mut self.context.globals[global];
        data.kind = GlobalKind::Removed;
        self.context.global_names.remove(&data.name);
    }

    /// Declares each function that passes call through [`Constant::External`], in order of first use.
    pub fn declare_externals(&mut self) {
        let cx = &mut self.context;
        for operand in self.bodies.iter_mut().flatten().flat_map(|function| &mut function.operands) {
            if let Some(Constant::External { name, signature }) = cx.constant(*operand) {
                let data = GlobalData::new(name, signature, GlobalKind::Function(FunctionHeader::default()));
                *operand = cx.global_named(name).unwrap_or_else(|| cx.add_global(data)).into();
            }
        }
    }
}

/// The part of a module that a message is about.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Place {
    Module,
    Global(Global),
    Inst(Global, crate::Inst),
    Node(crate::Md),
}
