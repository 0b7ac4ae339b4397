//! Merges debug types that are equal in every field, through any number of cycles.
//!
//! A front end whose own types are trees, as flang's are, unrolls a cycle differently from each place where it enters
//! it. Uniquing by content cannot find those copies, since each one differs from the others in which copy it points to.

mod partition;

use gimli::constants::{DW_TAG_array_type, DW_TAG_variant_part};
use limpid_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

fn is_type(kind: NodeKind) -> bool {
    use NodeKind::*;
    matches!(
        kind,
        BasicType | FixedPointType | StringType | DerivedType | CompositeType | SubroutineType | SubrangeType
    )
}

/// Whether `md` is known by its content alone. A unit, a function or a variable is only ever equal to itself.
fn is_structural(metadata: &Metadata) -> bool {
    use NodeKind::*;
    let Metadata::Node(node) = metadata else { return true };
    match node.kind {
        Subrange | GenericSubrange | Enumerator | TemplateTypeParameter | TemplateValueParameter | Expression => true,
        Tuple | File | Namespace | Module | Subprogram => !node.distinct,
        kind => is_type(kind),
    }
}

/// Runs [`merge`] if a quick look finds types that may be copies. Most modules have none.
pub(crate) fn merge_if_repeated(module: &mut Module) {
    let (cx, mut seen) = (&module.context, FxHashSet::default());
    let is_suspect = |node: &Node| {
        // Arrays and variant parts have no names to tell them apart by.
        let is_nameless =
            [DW_TAG_array_type, DW_TAG_variant_part].iter().any(|tag| node.get(Field::Tag) == tag.0.into());
        if node.kind != NodeKind::CompositeType || is_nameless {
            return node.distinct && node.get(Field::Identifier) == 0 && is_type(node.kind);
        }
        let scope = node.reference(Field::Scope).filter(|&scope| !is_structural(cx.metadata(scope)));
        let [name, identifier] = [Field::Name, Field::Identifier].map(|field| cx.md_string(node.reference(field)?));
        !seen.insert((name, identifier, node.get(Field::Line), scope))
    };
    if cx.all_metadata().filter_map(|md| cx.node(md)).any(is_suspect) {
        merge(module);
    }
}

/// The types, and the structural metadata that they are made of, in the order of their ids.
fn collect(cx: &Context) -> Vec<Md> {
    let mut pending: Vec<Md> =
        cx.all_metadata().filter(|&md| cx.node(md).is_some_and(|node| is_type(node.kind))).collect();
    let mut is_member = vec![false; cx.metadata_count()];
    while let Some(md) = pending.pop() {
        if is_structural(cx.metadata(md)) && !std::mem::replace(&mut is_member[md.index()], true) {
            pending.extend(cx.node(md).into_iter().flat_map(Node::references));
        }
    }
    cx.all_metadata().filter(|md| is_member[md.index()]).collect()
}

/// Each of the module's metadata that is a copy of an earlier one, by index, with that one.
fn find_copies(cx: &Context) -> Vec<Option<Md>> {
    const ANY_MEMBER: u64 = u64::MAX;
    let (members, mut numbers) = (collect(cx), vec![None; cx.metadata_count()]);
    (0u32..).zip(&members).for_each(|(number, md)| numbers[md.index()] = Some(number));
    let (mut referrers, mut labels) = (vec![Vec::new(); members.len()], FxHashMap::default());
    // To begin with, members are alike if they differ in nothing but which other members they refer to.
    let first_class = |(from, &md): (u32, &Md)| {
        let mut label = cx.metadata(md).clone();
        if let Metadata::Node(node) = &mut label {
            node.distinct = false;
            for position in 0..node.words.len() {
                let target = Md::unpack(node.words[position]).filter(|_| node.is_reference(position));
                if let Some(to) = target.and_then(|target| numbers[target.index()]) {
                    referrers[to as usize].push((from, position as u32));
                    node.words[position] = ANY_MEMBER;
                }
            }
        }
        let next = labels.len() as u32;
        *labels.entry(label).or_insert(next)
    };
    let classes = (0..).zip(&members).map(first_class).collect();
    let classes = partition::refine(classes, |number| &referrers[number as usize]);
    let (mut firsts, mut originals) = (FxHashMap::default(), vec![None; cx.metadata_count()]);
    for (&md, class) in members.iter().zip(classes) {
        originals[md.index()] = Some(*firsts.entry(class).or_insert(md)).filter(|&first| first != md);
    }
    originals
}

pub(crate) fn merge(module: &mut Module) {
    let cx = &mut module.context;
    let originals = find_copies(cx);
    let original = |md: Md| originals[md.index()].unwrap_or(md);
    for md in cx.all_metadata() {
        if let Metadata::Node(node) = cx.metadata_mut(md) {
            for position in 0..node.words.len() {
                if node.is_reference(position) {
                    node.words[position] = Md::pack(Md::unpack(node.words[position]).map(original));
                }
            }
        }
    }
    cx.named_metadata.iter_mut().flat_map(|named| &mut named.1).for_each(|md| *md = original(*md));
}
