//! Moves each loop that threads share into a function of its own, which the OpenMP runtime calls on every thread.
//!
//! The range is cut into two parts for each thread, and a thread takes one from either end. That balances
//! triangular nests as well as rectangular ones.

use limpid_ir::*;
use limpid_poly::markers;
use rustc_hash::FxHashMap;

use crate::build::Builder;
use crate::passes::edit;

/// A shorter range runs on the calling thread alone.
const MIN_SHARED_RANGE: i64 = 64;

/// The code between the markers.
struct Shared {
    /// The calls that stand for the first and last value of a part, and the one that ends it.
    first: Inst,
    last: Inst,
    end: Inst,
    /// Each after its dominators.
    blocks: Vec<Block>,
    /// What the code needs from the rest of the function. The ends of the whole range come first.
    captured: Vec<Value>,
}

fn calls(editor: &Editor<'_>, inst: Inst, marker: &[u8]) -> bool {
    let callee = || editor.cx.constant(editor.operand(inst, 0));
    matches!(editor.op(inst), Op::Call(..))
        && matches!(callee(), Some(Constant::External { name, .. }) if name == marker)
}

/// Puts the first shared loop in blocks of its own.
fn isolate(editor: &mut Editor<'_>) -> Option<Shared> {
    let first =
        editor.blocks().flat_map(|block| editor.insts(block)).find(|&inst| calls(editor, inst, markers::FIRST))?;
    let last = editor.next_inst(first)?;
    let end = editor.users(first).find(|&user| calls(editor, user, markers::END))?;
    let (start, after) = (editor.split_block(first), editor.split_block(editor.next_inst(end)?));
    let tree = editor.dom_tree();
    let is_inside = |block: Block| tree.dominates(start, block) && !tree.dominates(after, block);
    let blocks: Vec<Block> = tree.reverse_postorder().iter().copied().filter(|&block| is_inside(block)).collect();
    let mut captured = editor.operands(first)[1..].to_vec();
    for inst in blocks.iter().flat_map(|&block| editor.insts(block)) {
        // The address of a variable is passed too, so that alias analysis never relates it to a loaded pointer.
        let is_foreign = |value: &&Value| match value.as_inst() {
            Some(definition) => !editor.block_of(definition).is_some_and(is_inside),
            None => editor.value_type(**value).is_pointer(),
        };
        for &value in
            editor.operands(inst).iter().skip(editor.op(inst).call_site().into_iter().count()).filter(is_foreign)
        {
            if !captured.contains(&value) {
                captured.push(value);
            }
        }
    }
    Some(Shared { first, last, end, blocks, captured })
}

pub(crate) fn outline_threads(module: &mut Module) {
    for index in 0..module.bodies.len() {
        let Some(mut parent) = module.bodies[index].take() else { continue };
        while let Some(shared) = isolate(&mut Editor::new(&module.context, &mut parent)) {
            let (global, scope) = declare_worker(&mut module.context, parent.global());
            let cx = &module.context;
            let types: Vec<Type> = shared.captured.iter().map(|&value| parent.type_of(cx, value)).collect();
            let record = cx.literal_struct(&types, false);
            let worker = build_worker(cx, &parent, &shared, (global, scope), record);
            edit(cx, &mut parent, |editor| call_runtime(editor, &shared, global, record));
            module.set_body(global, Some(worker));
        }
        module.bodies[index] = Some(parent);
    }
}

/// Returns the function, and its `DISubprogram` if the parent has one.
fn declare_worker(cx: &mut Context, parent: Global) -> (Global, Option<Md>) {
    let is_inherited = |attr: &&Attr| attr.kind().is_none_or(|kind| kind == AttrKind::UwTable);
    let inherited = cx.function_attrs(parent).function.iter().filter(is_inherited).cloned();
    let function = inherited.chain([Attr::Flag(AttrKind::NoUnwind)]).collect();
    let header =
        FunctionHeader { attrs: cx.intern_attrs(AttrList { function, ..AttrList::default() }), ..Default::default() };
    let described = cx.global(parent).attachment(MdKind::DBG).and_then(|scope| cx.node(scope)).map(|original| {
        let mut node = original.clone();
        [Field::LinkageName, Field::Declaration, Field::RetainedNodes].into_iter().for_each(|field| node.set(field, 0));
        cx.add_metadata(Metadata::Node(node))
    });
    let name = [&cx.global(parent).name[..], b".shared"].concat();
    let global = crate::coroutines::add_continuation(cx, &name, header);
    cx.global_mut(global).attachments.extend(described.map(|scope| (MdKind::DBG, scope)));
    (global, described)
}

fn build_worker(
    cx: &Context,
    parent: &Function,
    shared: &Shared,
    (global, scope): (Global, Option<Md>),
    record: Type,
) -> Function {
    let mut builder = FunctionBuilder::new(global, &[Type::PTR]);
    let [entry, round, next, done] = [(); 4].map(|()| builder.new_block());
    let blocks: FxHashMap<Block, Block> = shared.blocks.iter().map(|&block| (block, builder.new_block())).collect();
    let emit = |builder: &mut FunctionBuilder, op, ty, operands: &[Value]| {
        Value::from(builder.append(op, ty, Flags::empty(), operands))
    };
    let jump = |builder: &mut FunctionBuilder, op, operands: &[Value], targets: &[Block]| {
        builder.append(op, Type::VOID, Flags::empty(), operands);
        targets.iter().for_each(|&target| builder.add_successor(target));
    };
    let number = |value| cx.signed_int(Type::I64, value);

    builder.start_block(entry);
    let mut fields = Vec::new();
    for (field, &value) in (0..).zip(&shared.captured) {
        let (ty, offset) = (parent.type_of(cx, value), number(cx.member_offset(record, field) as i64));
        let address = emit(&mut builder, Op::Gep(Type::I8), Type::PTR, &[Inst::new(0).into(), offset]);
        fields.push(emit(&mut builder, Op::Load(Access::plain(cx.align_of(ty))), ty, &[address]));
    }
    let [thread, threads] = [&b"omp_get_thread_num"[..], b"omp_get_num_threads"].map(|name| {
        let (op, callee) = cx.library_call(name, Type::I32, &[]);
        let answer = emit(&mut builder, op, Type::I32, &[callee]);
        emit(&mut builder, Op::ZExt, Type::I64, &[answer])
    });
    let binary = |builder: &mut FunctionBuilder, op, left, right| emit(builder, op, Type::I64, &[left, right]);
    let parts = binary(&mut builder, Op::Add, threads, threads);
    let length = binary(&mut builder, Op::Sub, fields[1], fields[0]);
    let length = binary(&mut builder, Op::Add, length, number(1));
    let mirrored = binary(&mut builder, Op::Xor, thread, number(-1));
    let mirrored = binary(&mut builder, Op::Add, parts, mirrored);
    jump(&mut builder, Op::Br, &[], &[round]);

    builder.start_block(round);
    let part = Value::from(builder.append_phi(Type::I64, Flags::empty(), &[thread, mirrored], &[entry, next]));
    let [first, beyond] = [0, 1].map(|later| {
        let count = binary(&mut builder, Op::Add, part, number(later));
        let scaled = binary(&mut builder, Op::Mul, length, count);
        let offset = binary(&mut builder, Op::UDiv, scaled, parts);
        binary(&mut builder, Op::Add, fields[0], offset)
    });
    let last = binary(&mut builder, Op::Add, beyond, number(-1));
    let has_work = emit(&mut builder, Op::ICmp(IntPredicate::Ne), Type::I1, &[first, beyond]);
    jump(&mut builder, Op::CondBr, &[has_work], &[blocks[&shared.blocks[0]], next]);

    let mut values: FxHashMap<Value, Value> = shared.captured.iter().copied().zip(fields).collect();
    values.extend([(shared.first.into(), first), (shared.last.into(), last)]);
    let is_copied = |inst: &Inst| ![shared.first, shared.last, shared.end].contains(inst);
    let copied = |block| parent.insts(block).filter(is_copied);
    let placeholders: FxHashMap<Inst, Inst> = shared
        .blocks
        .iter()
        .flat_map(|&block| copied(block))
        .map(|inst| (inst, builder.placeholder(parent.ty(inst))))
        .collect();
    values.extend(placeholders.iter().map(|(&inst, &placeholder)| (Value::from(inst), Value::from(placeholder))));
    for &block in &shared.blocks {
        builder.start_block(blocks[&block]);
        for inst in copied(block) {
            let operands: Vec<Value> =
                parent.operands(inst).iter().map(|operand| *values.get(operand).unwrap_or(operand)).collect();
            let copy = match parent.op(inst) {
                Op::Phi => {
                    let from: Vec<Block> = parent.predecessors(block).iter().map(|from| blocks[from]).collect();
                    builder.append_phi(parent.ty(inst), parent.flags(inst), &operands, &from)
                }
                op => builder.append(op, parent.ty(inst), parent.flags(inst), &operands),
            };
            builder.resolve(placeholders[&inst], copy.into());
            builder.set_attachments(copy, parent.attachments(inst));
            // Lines of inlined code may be in another file than the worker's.
            let own = parent.loc(inst).map(|loc| parent.location(loc)).filter(|location| location.inlined_at.is_none());
            let (line, column) = own.map_or((0, 0), |location| (location.line, location.column));
            let loc = scope.map(|scope| builder.add_location(Location::new(line, column, scope, None)));
            builder.set_loc(copy, loc);
        }
        parent.successors(block).iter().for_each(|target| builder.add_successor(*blocks.get(target).unwrap_or(&next)));
    }

    builder.start_block(next);
    let is_done = emit(&mut builder, Op::ICmp(IntPredicate::Eq), Type::I1, &[part, mirrored]);
    jump(&mut builder, Op::CondBr, &[is_done], &[done, round]);
    builder.start_block(done);
    jump(&mut builder, Op::Ret, &[], &[]);
    builder.finish().expect("the copies of the phis have the copies of their predecessors")
}

fn call_runtime(editor: &mut Editor<'_>, shared: &Shared, worker: Global, record: Type) {
    let (cx, Some(ending)) = (editor.cx, editor.block_of(shared.end)) else { return };
    let (before, after) = (editor.predecessors(shared.blocks[0])[0], editor.successors(ending)[0]);
    let top = editor.first_insertion_point(editor.entry());
    let slot =
        editor.insert(top, Op::Alloca(cx.align_of(record), record), Type::PTR, Flags::empty(), &[cx.int(Type::I32, 1)]);
    editor.set_jump(before, after);
    let mut builder = Builder::at_end(editor, before);
    for (field, &value) in (0..).zip(&shared.captured) {
        let address = builder.offset(slot.into(), cx.member_offset(record, field) as i64);
        let align = cx.align_of(builder.editor.value_type(value));
        builder.store(value, address, align);
    }
    let span = builder.binary(Op::Sub, shared.captured[1], shared.captured[0]);
    let is_short = builder.compare(IntPredicate::Slt, span, cx.signed_int(Type::I64, MIN_SHARED_RANGE));
    // Zero threads means as many as the runtime likes.
    let threads = builder.cast(Op::ZExt, is_short, Type::I32);
    let (op, callee) = cx.library_call(b"GOMP_parallel", Type::VOID, &[Type::PTR, Type::PTR, Type::I32, Type::I32]);
    builder.operation(
        op,
        Type::VOID,
        Flags::empty(),
        &[callee, worker.into(), slot.into(), threads, cx.zero(Type::I32)],
    );
    editor.remove_unreachable_blocks();
}
