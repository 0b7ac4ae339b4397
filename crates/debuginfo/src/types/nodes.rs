//! The metadata of described types. Every type gets its id before any is filled in, which ties the cycles.

use gimli::constants::*;
use limpid_ir::{Context, Field, Md, Metadata, Node, NodeKind, Type};

use super::layout::{DIMENSION_BYTES, DIMENSIONS_OFFSET, ELEMENT_LENGTH_OFFSET, Layout, WORD};
use super::{Component, Dimension, Shape};

struct Writer<'a> {
    cx: &'a Context,
    types: &'a [Md],
    layouts: &'a [Layout],
    file: Option<Md>,
    scope: Option<Md>,
}

pub fn build(cx: &mut Context, shapes: &[Shape], layouts: &[Layout], file: Option<Md>, scope: Option<Md>) -> Vec<Md> {
    let types: Vec<Md> = shapes.iter().map(|_| cx.add_metadata(Metadata::Node(Node::tuple([])))).collect();
    for ((shape, layout), &md) in shapes.iter().zip(layouts).zip(&types) {
        let node = Writer { cx, types: &types, layouts, file, scope }.describe(shape, layout, md);
        *cx.metadata_mut(md) = Metadata::Node(node);
    }
    types
}

fn node(kind: NodeKind, fields: &[(Field, u64)]) -> Node {
    let mut node = Node::new(kind, false);
    fields.iter().for_each(|&(field, word)| node.set(field, word));
    node
}

fn tag(tag: DwTag) -> (Field, u64) {
    (Field::Tag, tag.0.into())
}

fn reference(md: Md) -> u64 {
    Md::pack(Some(md))
}

impl Writer<'_> {
    fn intern(&self, node: Node) -> Md {
        self.cx.intern_metadata(Metadata::Node(node))
    }

    fn name(&self, text: &str) -> (Field, u64) {
        let string = (!text.is_empty()).then(|| self.cx.intern_metadata(Metadata::String(text.as_bytes().into())));
        (Field::Name, Md::pack(string))
    }

    fn number(&self, value: i64) -> u64 {
        reference(self.cx.intern_metadata(Metadata::Constant(self.cx.signed_int(Type::I64, value))))
    }

    fn bits(&self, bytes: u64) -> u64 {
        self.number(8 * bytes as i64)
    }

    fn elements(&self, nodes: impl Iterator<Item = Node>) -> (Field, u64) {
        let members = nodes.map(|node| Some(self.cx.add_metadata(Metadata::Node(node))));
        (Field::Elements, reference(self.intern(Node::tuple(members))))
    }

    /// Reads the word at `offset` in the descriptor, and goes on with `rest`.
    fn in_descriptor(&self, offset: u64, rest: &[DwOp]) -> u64 {
        let mut words = vec![DW_OP_push_object_address.0.into()];
        words.extend([DW_OP_plus_uconst.0.into(), offset].iter().filter(|_| offset != 0));
        words.extend(rest.iter().map(|operation| u64::from(operation.0)));
        reference(self.cx.intern_expression(&words))
    }

    fn describe(&self, shape: &Shape, layout: &Layout, own: Md) -> Node {
        let size = (Field::Size, self.bits(layout.size));
        let base = |ty: &super::TypeId| (Field::BaseType, reference(self.types[ty.index()]));
        match shape {
            Shape::Basic { name, encoding, .. } => node(
                NodeKind::BasicType,
                &[tag(DW_TAG_base_type), self.name(name), size, (Field::Encoding, encoding.0.into())],
            ),
            Shape::Character { length: Some(_) } => node(NodeKind::StringType, &[tag(DW_TAG_string_type), size]),
            Shape::Character { length: None } => {
                let length = (Field::StringLengthExpression, self.in_descriptor(ELEMENT_LENGTH_OFFSET, &[]));
                let location = (Field::StringLocationExpression, self.in_descriptor(0, &[DW_OP_deref]));
                node(NodeKind::StringType, &[tag(DW_TAG_string_type), length, location])
            }
            Shape::Pointer(target) => node(NodeKind::DerivedType, &[tag(DW_TAG_pointer_type), base(target), size]),
            Shape::Array { element, dimensions } => {
                let subrange = |&Dimension { lower_bound, extent }: &Dimension| {
                    let (count, lower) = (self.number(extent as i64), self.number(lower_bound));
                    node(NodeKind::Subrange, &[(Field::Count, count), (Field::LowerBound, lower)])
                };
                let subranges = self.elements(dimensions.iter().map(subrange));
                node(NodeKind::CompositeType, &[tag(DW_TAG_array_type), base(element), size, subranges])
            }
            Shape::Described { element, rank, is_pointer } => {
                let subrange = |dimension: u64| {
                    let start = DIMENSIONS_OFFSET + dimension * DIMENSION_BYTES;
                    let fields = [(Field::LowerBound, 0), (Field::Count, WORD), (Field::Stride, 2 * WORD)];
                    let fields =
                        fields.map(|(field, offset)| (field, self.in_descriptor(start + offset, &[DW_OP_deref])));
                    node(NodeKind::Subrange, &fields)
                };
                let subranges = self.elements((0..u64::from(*rank)).map(subrange));
                let location = (Field::DataLocation, self.in_descriptor(0, &[DW_OP_deref]));
                let status = if *is_pointer { Field::Associated } else { Field::Allocated };
                let status = (status, self.in_descriptor(0, &[DW_OP_deref, DW_OP_lit0, DW_OP_ne]));
                node(NodeKind::CompositeType, &[tag(DW_TAG_array_type), base(element), subranges, location, status])
            }
            Shape::Record { name, line, components } => {
                let member = |(component, &offset): (&Component, &u64)| {
                    let fields = [
                        tag(DW_TAG_member),
                        self.name(&component.name),
                        base(&component.ty),
                        (Field::Scope, reference(own)),
                        (Field::Size, self.bits(self.layouts[component.ty.index()].size)),
                        (Field::Align, 8 * component.align.unwrap_or(0)),
                        (Field::Offset, self.bits(offset)),
                    ];
                    node(NodeKind::DerivedType, &fields)
                };
                let members = self.elements(components.iter().flatten().zip(&layout.offsets).map(member));
                let place = [
                    (Field::File, Md::pack(self.file)),
                    (Field::Scope, Md::pack(self.scope)),
                    (Field::Line, (*line).into()),
                ];
                let fields = [tag(DW_TAG_structure_type), self.name(name), size, members];
                Node { distinct: true, ..node(NodeKind::CompositeType, &[&fields[..], &place].concat()) }
            }
        }
    }
}
