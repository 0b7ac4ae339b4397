//! The source scopes of a function's code, with each inlined copy of a scope on its own.

use limpid_ir::*;
use rustc_hash::FxHashMap;

/// A scope is numbered after those around it.
pub(crate) type Scope = usize;

/// Surrounds all others, and holds the code that has no location.
const OUTERMOST: Scope = 0;
/// Ends the search in metadata whose scopes contain each other.
const MAX_DEPTH: usize = 1 << 16;

/// A subprogram or lexical block, and the call that it was inlined at.
type Key = (Md, Option<Md>);

/// Only the scopes that hold an instruction or a marked statement, themselves or in a scope within them.
pub(crate) struct Scopes {
    ids: FxHashMap<Key, Scope>,
    parents: Vec<Scope>,
    of_inst: Vec<Scope>,
}

/// A change of file within a block opens no scope.
fn key(cx: &Context, scope: Md, inlined_at: Option<Md>) -> Key {
    let outer = |&md: &Md| cx.node(md).filter(|node| node.kind == NodeKind::LexicalBlockFile)?.reference(Field::Scope);
    (std::iter::successors(Some(scope), outer).take(MAX_DEPTH).last().unwrap_or(scope), inlined_at)
}

fn enclosing(cx: &Context, (scope, inlined_at): Key) -> Option<Key> {
    match cx.node(scope)? {
        node if node.kind == NodeKind::Subprogram => {
            Location::from_metadata(cx, inlined_at?).map(|call| key(cx, call.scope, call.inlined_at))
        }
        node => Some(key(cx, node.reference(Field::Scope)?, inlined_at)),
    }
}

impl Scopes {
    pub fn new(editor: &Editor<'_>, is_code: impl Fn(Inst) -> bool) -> Scopes {
        let (cx, of_inst) = (editor.cx, vec![OUTERMOST; editor.inst_count()]);
        let (mut scopes, mut unseen) =
            (Scopes { ids: FxHashMap::default(), parents: vec![OUTERMOST], of_inst }, vec![]);
        let mut last = None;
        let mut add = |scopes: &mut Scopes, loc: Loc| {
            let location = editor.location(loc);
            if let Some((_, scope)) = last.filter(|&(place, _)| place == (location.scope, location.inlined_at)) {
                return scope;
            }
            let (innermost, mut scope) = (key(cx, location.scope, location.inlined_at), OUTERMOST);
            for key in std::iter::successors(Some(innermost), |&key| enclosing(cx, key)).take(MAX_DEPTH) {
                if let Some(&known) = scopes.ids.get(&key) {
                    scope = known;
                    break;
                }
                unseen.push(key);
            }
            while let Some(key) = unseen.pop() {
                scopes.parents.push(scope);
                scope = scopes.parents.len() - 1;
                scopes.ids.insert(key, scope);
            }
            last = Some(((location.scope, location.inlined_at), scope));
            scope
        };
        for inst in editor.blocks().flat_map(|block| editor.insts(block)) {
            // A marked statement always gets an address.
            for record in
                editor.records_before(inst).map(|id| editor.record(id)).filter(|record| record.is_statement(cx))
            {
                add(&mut scopes, record.loc);
            }
            if let Some(loc) = editor.loc(inst).filter(|_| is_code(inst)) {
                scopes.of_inst[inst.index()] = add(&mut scopes, loc);
            }
        }
        scopes
    }

    /// The scope of the variable that `record` describes. `None` if it holds no code.
    pub fn of_variable(&self, editor: &Editor<'_>, record: &DebugRecord) -> Option<Scope> {
        let scope = editor.cx.node(record.variable)?.reference(Field::Scope)?;
        self.ids.get(&key(editor.cx, scope, editor.location(record.loc).inlined_at)).copied()
    }

    pub fn contains(&self, scope: Scope, inst: Inst) -> bool {
        let mut inner = self.of_inst[inst.index()];
        while inner > scope {
            inner = self.parents[inner];
        }
        inner == scope
    }

    /// For each scope, the first and the last position in `order` of a block with its code.
    pub fn spans(&self, editor: &Editor<'_>, order: &[Block]) -> Vec<(u32, u32)> {
        let mut spans = vec![(u32::MAX, 0); self.parents.len()];
        let widen = |span: &mut (u32, u32), (first, last): (u32, u32)| *span = (span.0.min(first), span.1.max(last));
        for (position, &block) in (0..).zip(order) {
            editor.insts(block).for_each(|inst| widen(&mut spans[self.of_inst[inst.index()]], (position, position)));
        }
        for (scope, &parent) in self.parents.iter().enumerate().rev() {
            let span = spans[scope];
            widen(&mut spans[parent], span);
        }
        spans
    }
}
