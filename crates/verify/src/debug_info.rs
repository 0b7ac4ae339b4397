//! The locations and debug records in a body, and that they belong to its subprogram.

use limpid_ir::*;

use crate::function::Body;
use crate::{Check, Verifier, ensure};

/// How many typedefs and qualifiers are followed to find a variable's size.
const SIZE_SEARCH_LIMIT: usize = 64;

impl Verifier<'_> {
    #[inline]
    pub(crate) fn debug_info(&mut self, body: &mut Body<'_>, inst: Inst) -> Check {
        let function = body.function;
        for record in function.records_before(inst) {
            self.record(body, function.record(record))?;
        }
        match function.loc(inst) {
            Some(loc) => self.location(body, loc),
            None if body.subprogram.is_some() && function.op(inst).call_site().is_some() => {
                let callee = function.operand(inst, 0).as_global().map(|callee| self.cx.global(callee));
                let can_be_inlined = callee.is_some_and(|callee| {
                    !callee.is_declaration()
                        && !callee.linkage.is_interposable()
                        && callee.attachment(MdKind::DBG).is_some()
                });
                ensure(
                    !can_be_inlined || body.data.linkage.is_interposable(),
                    "a call between functions with debug info needs a !dbg location",
                )
            }
            None => Ok(()),
        }
    }

    #[inline]
    fn location(&mut self, body: &mut Body<'_>, loc: Loc) -> Check {
        if std::mem::replace(&mut body.is_location_checked[loc.index()], true) {
            return Ok(());
        }
        let location = body.function.location(loc);
        let innermost = self.subprogram_around(location.scope, false)?;
        let outermost = location.inlined_at.map_or(Ok(innermost), |site| self.subprogram_around(site, true))?;
        ensure(body.subprogram.is_none_or(|own| own == outermost), "the location is in another function's subprogram")
    }

    /// The subprogram that holds the scope `start`, or that the inlining site `start` ends up in.
    #[inline]
    fn subprogram_around(&mut self, start: Md, is_site: bool) -> Check<Md> {
        let is_location = |md| self.cx.node(md).is_some_and(|node| node.kind == NodeKind::Location);
        require!(is_location(start) == is_site, "a scope is where an inlining site belongs, or the other way round");
        match self.subprograms.get(&start) {
            Some(&known) => Ok(known),
            None => self.find_subprogram(start),
        }
    }

    fn find_subprogram(&mut self, start: Md) -> Check<Md> {
        self.roots.push(start);
        let mut path = vec![start];
        let subprogram = loop {
            let current = path[path.len() - 1];
            if let Some(&known) = self.subprograms.get(&current) {
                break known;
            }
            let outer = self.cx.node(current).and_then(|node| match node.kind {
                NodeKind::Subprogram => Some(current),
                NodeKind::LexicalBlock | NodeKind::LexicalBlockFile => node.reference(Field::Scope),
                NodeKind::Location => node.reference(Field::InlinedAt).or(node.reference(Field::Scope)),
                _ => None,
            });
            match outer {
                Some(outer) if self.cx.node(current).is_some_and(|node| node.kind == NodeKind::Subprogram) => {
                    break outer;
                }
                Some(outer) if path.len() <= self.cx.metadata_count() => path.push(outer),
                _ => fail!("the scopes of this location do not lead to a subprogram"),
            }
        };
        self.subprograms.extend(path.into_iter().map(|md| (md, subprogram)));
        Ok(subprogram)
    }

    fn record(&mut self, body: &mut Body<'_>, record: &DebugRecord) -> Check {
        let cx = self.cx;
        self.location(body, record.loc)?;
        self.roots.push(record.variable);
        let wanted = if record.kind == RecordKind::Label { NodeKind::Label } else { NodeKind::LocalVariable };
        let variable = cx.node(record.variable).filter(|node| node.kind == wanted);
        let Some((variable, scope)) = variable.and_then(|node| Some((node, node.reference(Field::Scope)?))) else {
            fail!("the debug record before this needs a {} with a scope", wanted.name());
        };
        let is_at_home = self.subprogram_around(scope, false)?
            == self.subprogram_around(body.function.location(record.loc).scope, false)?;
        require!(is_at_home, "the debug record before this is located outside its variable's subprogram");
        for &value in &record.values {
            // A global that only debug info names may be gone.
            if value.as_global().is_none() && value.is_constant() && self.base_global(value).is_none() {
                self.constant(value)?;
            }
        }
        if let RecordKind::Assign(assignment) = &record.kind {
            self.roots.extend([assignment.id, assignment.address_expression]);
        }
        let Some(expression) = record.expression else { return Ok(()) };
        let words = cx.node(expression).filter(|node| node.kind == NodeKind::Expression).map(|node| &*node.words);
        let Some(words) = words.filter(|words| is_valid_expression(words)) else {
            fail!("the debug record before this needs a valid DIExpression");
        };
        for operation in expression_operations(words) {
            match *operation {
                [llvm_op::ARG, index] => {
                    require!(
                        index < record.values.len().max(1) as u64,
                        "the debug record before this has no value {index}"
                    );
                }
                [llvm_op::FRAGMENT, offset, size] => {
                    let is_part = |whole| offset.saturating_add(size) <= whole && size != whole;
                    let is_artificial = variable.get(Field::Flags) & 0x40 != 0;
                    require!(
                        is_artificial || self.variable_bits(variable).is_none_or(is_part),
                        "the fragment before this is not a proper part of its variable"
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn variable_bits(&self, variable: &Node) -> Option<u64> {
        let cx = self.cx;
        let base = |ty: &&Node| cx.node(ty.reference(Field::BaseType).filter(|_| ty.kind == NodeKind::DerivedType)?);
        let types = std::iter::successors(cx.node(variable.reference(Field::Type)?), base);
        types
            .take(SIZE_SEARCH_LIMIT)
            .find_map(|ty| cx.md_unsigned(ty.reference(Field::Size)?).filter(|&bits| bits != 0))
    }
}
