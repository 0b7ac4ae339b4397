//! Metadata attached to instructions and globals: where each kind may stand, and what it must hold.

use limpid_ir::*;

use crate::function::Body;
use crate::{Check, Place, Verifier, at, ensure};

/// How far the chain of a TBAA type's parents is followed. Real ones are a few links long.
const TBAA_DEPTH_LIMIT: usize = 4096;

impl<'a> Verifier<'a> {
    /// The operands of a tuple. Any other node has none.
    pub(crate) fn tuple(&self, md: Option<Md>) -> Option<Vec<Option<Md>>> {
        let node = self.cx.node(md?).filter(|node| node.kind == NodeKind::Tuple)?;
        Some(node.operands().collect())
    }

    pub(crate) fn string(&self, md: Option<Md>) -> Option<&'a [u8]> {
        self.cx.md_string(md?)
    }

    /// The integer constant that `md` wraps.
    pub(crate) fn integer(&self, md: Option<Md>) -> Option<Value> {
        self.cx.md_constant(md?).filter(|&value| self.is_number(value) && self.cx.constant_type(value).is_int())
    }

    pub(crate) fn attachments(&mut self, body: &Body<'_>, inst: Inst) -> Check {
        let (cx, function) = (self.cx, body.function);
        let is_new = self.checked_attachments.insert(function.attachments(inst));
        for &(kind, md) in cx.attachments(function.attachments(inst)) {
            if is_new {
                self.roots.push(md);
                self.attachment_content(kind, md)?;
            }
            require!(
                self.suits_instruction(function, inst, kind, md)?,
                "!{} does not suit this instruction",
                cx.md_kind_name(kind).escape_ascii()
            );
        }
        Ok(())
    }

    fn suits_instruction(&self, function: &Function, inst: Inst, kind: MdKind, md: Md) -> Check<bool> {
        let (op, ty) = (function.op(inst), function.ty(inst));
        let (is_load, is_call) = (matches!(op, Op::Load(_)), op.call_site().is_some());
        let is_access = is_load || matches!(op, Op::Store(_) | Op::AtomicRmw(..) | Op::CmpXchg(..));
        Ok(match kind {
            MdKind::TBAA => is_access || is_call || op == Op::VaArg,
            MdKind::RANGE => self.ranges(md, self.cx.scalar_type(ty)).map(|()| is_load || is_call)?,
            MdKind::NONNULL | MdKind::ALIGN => is_load && ty.is_pointer(),
            MdKind::DEREFERENCEABLE | MdKind::DEREFERENCEABLE_OR_NULL => {
                (is_load || op == Op::IntToPtr) && ty.is_pointer()
            }
            MdKind::FPMATH => self.holds_floats(ty),
            MdKind::INVARIANT_GROUP => is_load || matches!(op, Op::Store(_)),
            MdKind::NOALIAS_ADDRSPACE => is_access || is_call,
            MdKind::MMRA => is_access || is_call || matches!(op, Op::Fence(_)),
            MdKind::MEMPROF | MdKind::CALLSITE => is_call,
            MdKind::PROF => self.weights_fit(function, inst, md),
            _ => true,
        })
    }

    fn weights_fit(&self, function: &Function, inst: Inst, md: Md) -> bool {
        let Some(node) = self.cx.node(md).filter(|node| self.string(node.operand(0)) == Some(b"branch_weights")) else {
            return true;
        };
        let weights = node.operands().filter(|&operand| self.integer(operand).is_some()).count();
        match (function.op(inst), function.block_of(inst)) {
            (Op::Invoke(_), _) => matches!(weights, 1 | 2),
            (Op::Call(..), _) => weights == 1,
            (Op::Select, _) => weights == 2,
            (op, Some(block)) => op.is_terminator() && weights == function.successors(block).len(),
            _ => false,
        }
    }

    fn attachment_content(&self, kind: MdKind, md: Md) -> Check {
        let cx = self.cx;
        let operands = self.tuple(Some(md)).unwrap_or_default();
        let is_string = |operand: &Option<Md>| self.string(*operand).is_some();
        let is_call_stack =
            |stack: &[Option<Md>]| !stack.is_empty() && stack.iter().all(|&id| self.integer(id).is_some());
        let number = || match operands[..] {
            [only] => self
                .integer(only)
                .filter(|&value| cx.constant_type(value) == Type::I64)
                .and_then(|value| cx.as_unsigned(value)),
            _ => None,
        };
        let fits = match kind {
            MdKind::TBAA => return at(Place::Node(md), self.access_tag(&operands)),
            MdKind::ALIAS_SCOPE | MdKind::NOALIAS => return self.scope_list(md),
            MdKind::NOALIAS_ADDRSPACE => return self.ranges(md, Type::I32),
            MdKind::NONNULL => operands.is_empty(),
            MdKind::DEREFERENCEABLE | MdKind::DEREFERENCEABLE_OR_NULL => number().is_some(),
            MdKind::ALIGN => number().is_some_and(|bytes| Align::from_bytes(bytes as u64).is_some()),
            MdKind::FPMATH => matches!(operands[..], [Some(accuracy)] if cx.md_constant(accuracy).is_some_and(|value| {
                let is_positive = |bits| f32::from_bits(bits as u32).is_finite() && f32::from_bits(bits as u32) > 0.0;
                cx.constant_type(value) == Type::FLOAT && matches!(cx.constant(value), Some(Constant::Float(bits)) if is_positive(bits))
            })),
            MdKind::ACCESS_GROUP => {
                let is_group = |md: Option<Md>| {
                    md.and_then(|md| cx.node(md)).is_some_and(|node| node.distinct && node.words.is_empty())
                };
                is_group(Some(md)) || operands.iter().copied().all(is_group)
            }
            MdKind::ANNOTATION => {
                let is_strings = |operand| self.tuple(operand).is_some_and(|inner| inner.iter().all(is_string));
                !operands.is_empty() && operands.iter().all(|operand| is_string(operand) || is_strings(*operand))
            }
            MdKind::PROF => operands.first().is_some_and(is_string),
            MdKind::CALLSITE => is_call_stack(&operands),
            MdKind::MEMPROF => {
                let is_allocation = |&block: &Option<Md>| match self.tuple(block).as_deref() {
                    Some([stack, behaviour, ..]) => {
                        self.tuple(*stack).is_some_and(|stack| is_call_stack(&stack)) && is_string(behaviour)
                    }
                    _ => false,
                };
                !operands.is_empty() && operands.iter().all(is_allocation)
            }
            MdKind::ASSIGN_ID => cx.node(md).is_some_and(|node| node.kind == NodeKind::AssignId),
            _ => true,
        };
        require!(fits, "this is not what !{} must hold", cx.md_kind_name(kind).escape_ascii());
        // Passes keep locations up to date only where they expect them.
        let is_location = |md: Md| cx.node(md).is_some_and(|node| node.kind == NodeKind::Location);
        ensure(
            kind == MdKind::LOOP || !operands.into_iter().flatten().any(is_location),
            "only !llvm.loop can hold locations",
        )
    }

    /// Pairs of bounds of type `ty`, ascending and apart.
    fn ranges(&self, md: Md, ty: Type) -> Check {
        let cx = self.cx;
        let bound = |operand| self.integer(operand).filter(|&value| cx.constant_type(value) == ty);
        let bounds: Option<Vec<Value>> =
            self.tuple(Some(md)).and_then(|operands| operands.into_iter().map(bound).collect());
        let Some(bounds) = bounds.filter(|bounds| !bounds.is_empty() && bounds.len() % 2 == 0) else {
            fail!("a range list needs pairs of {} constants", self.show(ty));
        };
        require!(bounds.chunks(2).all(|range| range[0] != range[1]), "a range cannot be empty");
        // The last range may wrap round.
        let starts_and_ends = bounds[..bounds.len() - 1].iter().filter_map(|&bound| cx.as_signed(bound));
        ensure(
            bounds.len() == 2 || starts_and_ends.is_sorted_by(|low, high| low < high),
            "ranges must ascend and not touch",
        )
    }

    pub(crate) fn scope_list(&self, list: Md) -> Check {
        // A scope or domain is named by itself or by a string; `rest` follows, and then perhaps a description.
        let parts = |md: Option<Md>, rest: usize| {
            self.tuple(md).filter(|parts| {
                (parts.len() == rest + 1 || (parts.len() == rest + 2 && self.string(parts[rest + 1]).is_some()))
                    && (parts[0] == md || self.string(parts[0]).is_some())
            })
        };
        let is_scope = |scope| parts(scope, 1).is_some_and(|scope| parts(scope[1], 0).is_some());
        let fits = self.tuple(Some(list)).is_some_and(|scopes| scopes.into_iter().all(is_scope));
        ensure(fits, "a scope list holds scopes, each with a name and a domain")
    }

    fn access_tag(&self, tag: &[Option<Md>]) -> Check {
        let &[base, access, offset, ref extras @ ..] = tag else {
            fail!("a TBAA tag needs a base type, an access type and an offset")
        };
        let (Some(base), Some(access_fields)) = (self.tuple(base), self.tuple(access)) else {
            fail!("a TBAA tag's types must be nodes")
        };
        // In the newer format a type starts with its parent, and a tag also has a size.
        let is_sized_format = access_fields.len() >= 3 && self.tuple(access_fields[0]).is_some();
        let flags = extras.get(usize::from(is_sized_format)..).filter(|flags| flags.len() <= 1);
        let is_flag =
            |&flag: &Option<Md>| flag.and_then(|flag| self.cx.md_unsigned(flag)).is_some_and(|flag| flag <= 1);
        require!(
            self.integer(offset).is_some() && flags.is_some_and(|flags| flags.iter().all(is_flag)),
            "a TBAA tag ends in its offset and at most one flag"
        );
        if is_sized_format {
            return Ok(());
        }
        let is_field = |field: &[Option<Md>]| {
            self.tuple(field[0]).is_some() && field.get(1).is_none_or(|&offset| self.integer(offset).is_some())
        };
        require!(
            base.get(1..).is_none_or(|fields| fields.chunks(2).all(is_field)),
            "a TBAA structure lists types and offsets"
        );
        let mut chain = std::iter::successors(Some(access_fields), |fields| self.tuple(*fields.get(1)?));
        let is_scalar = |fields: &Vec<Option<Md>>| matches!(fields.len(), 2 | 3) && self.string(fields[0]).is_some();
        let root = chain.by_ref().take(TBAA_DEPTH_LIMIT).find(|fields| !is_scalar(fields));
        ensure(
            root.is_some_and(|root| root.len() < 2),
            "a TBAA access type must be a scalar whose parents lead to a root",
        )
    }

    pub(crate) fn global_attachments(&mut self, data: &GlobalData) -> Check {
        let cx = self.cx;
        let is_function = data.as_function().is_some();
        for (position, &(kind, md)) in data.attachments.iter().enumerate() {
            self.roots.push(md);
            let name = cx.md_kind_name(kind).escape_ascii();
            let is_first = || data.attachments[..position].iter().all(|earlier| earlier.0 != kind);
            let operands = || self.tuple(Some(md)).unwrap_or_default();
            let node = cx.node(md);
            let fits = match kind {
                MdKind::DBG if is_function => {
                    let is_definition = |node: &Node| node.distinct != data.is_declaration();
                    is_first() && node.is_some_and(|node| node.kind == NodeKind::Subprogram && is_definition(node))
                }
                MdKind::DBG => node.is_some_and(|node| node.kind == NodeKind::GlobalVariableExpression),
                MdKind::PROF if is_function => {
                    let is_count = match operands()[..] {
                        [label, count, ..] => self.string(label).is_some_and(|label| {
                            label == b"unknown"
                                || (label.ends_with(b"function_entry_count") && self.integer(count).is_some())
                        }),
                        _ => false,
                    };
                    is_first() && is_count && !data.is_declaration()
                }
                MdKind::KCFI_TYPE => {
                    is_first()
                        && matches!(operands()[..], [id] if self.integer(id).is_some_and(|id| cx.constant_type(id) == Type::I32))
                }
                MdKind::ASSOCIATED => {
                    matches!(operands()[..], [Some(other)] if cx.md_constant(other).is_some_and(|other| {
                        cx.constant_type(other).is_pointer() && other.as_global().is_none_or(|other| !std::ptr::eq(cx.global(other), data))
                    }))
                }
                MdKind::ABSOLUTE_SYMBOL => {
                    let is_full = matches!(operands()[..], [low, high] if low == high && self.integer(low).and_then(|low| cx.as_signed(low)) == Some(-1));
                    is_full || self.ranges(md, Type::int(cx.layout.pointer_bits(data.address_space))).is_ok()
                }
                _ => true,
            };
            require!(fits, "this !{name} attachment does not suit this global");
        }
        Ok(())
    }
}
