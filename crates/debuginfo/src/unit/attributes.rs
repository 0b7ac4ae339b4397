//! The tag and attributes that each kind of metadata node becomes.

use gimli::constants::*;
use limpid_ir::{Constant, Context, Field, Md, Metadata, Node, NodeKind};

use super::UnitWriter;
use super::entries::Referent;
use crate::Version;
use crate::expression::{Code, computation};
use crate::node::{flags, list, node_at, number_at, string_at, subprogram_flags, underlying_types};

/// How a field's value is written.
#[derive(Clone, Copy)]
enum Form {
    Text,
    /// Left out if zero.
    Number,
    /// A count of bits, written in bytes and left out if zero.
    Bytes,
    Flag,
    Reference,
    /// A constant, a reference to the variable that holds the value, or an expression.
    Dynamic,
}

/// The fields that mean the same in every kind of node that has them.
fn plain_attribute(field: Field) -> Option<(DwAt, Form)> {
    Some(match field {
        Field::Name => (DW_AT_name, Form::Text),
        Field::LinkageName => (DW_AT_linkage_name, Form::Text),
        Field::TargetFuncName => (DW_AT_trampoline, Form::Text),
        Field::Encoding => (DW_AT_encoding, Form::Number),
        Field::CallingConvention => (DW_AT_calling_convention, Form::Number),
        Field::DataSize => (DW_AT_bit_size, Form::Number),
        Field::Align => (DW_AT_alignment, Form::Bytes),
        Field::ExportSymbols => (DW_AT_export_symbols, Form::Flag),
        Field::IsDecl => (DW_AT_declaration, Form::Flag),
        Field::IsArtificial => (DW_AT_artificial, Form::Flag),
        Field::BaseType | Field::Type => (DW_AT_type, Form::Reference),
        Field::VtableHolder | Field::ContainingType => (DW_AT_containing_type, Form::Reference),
        Field::Entity => (DW_AT_import, Form::Reference),
        Field::Discriminator => (DW_AT_discr, Form::Reference),
        Field::Specification => (DW_AT_specification, Form::Reference),
        Field::Count => (DW_AT_count, Form::Dynamic),
        Field::LowerBound => (DW_AT_lower_bound, Form::Dynamic),
        Field::UpperBound => (DW_AT_upper_bound, Form::Dynamic),
        Field::Stride => (DW_AT_byte_stride, Form::Dynamic),
        Field::BitStride => (DW_AT_bit_stride, Form::Dynamic),
        Field::DataLocation | Field::StringLocationExpression => (DW_AT_data_location, Form::Dynamic),
        Field::Associated => (DW_AT_associated, Form::Dynamic),
        Field::Allocated => (DW_AT_allocated, Form::Dynamic),
        Field::Rank => (DW_AT_rank, Form::Dynamic),
        Field::StringLength | Field::StringLengthExpression => (DW_AT_string_length, Form::Dynamic),
        Field::Bias => (DW_AT_GNU_bias, Form::Dynamic),
        _ => return None,
    })
}

const FLAG_ATTRIBUTES: [(u64, DwAt); 10] = [
    (flags::FORWARD_DECLARATION, DW_AT_declaration),
    (flags::ARTIFICIAL, DW_AT_artificial),
    (flags::EXPLICIT, DW_AT_explicit),
    (flags::PROTOTYPED, DW_AT_prototyped),
    (flags::VECTOR, DW_AT_GNU_vector),
    (flags::LVALUE_REFERENCE, DW_AT_reference),
    (flags::RVALUE_REFERENCE, DW_AT_rvalue_reference),
    (flags::EXPORT_SYMBOLS, DW_AT_export_symbols),
    (flags::NO_RETURN, DW_AT_noreturn),
    (flags::ENUM_CLASS, DW_AT_enum_class),
];

/// Attributes whose value a flag decides.
const FLAG_VALUES: [(u64, DwAt, u8); 5] = [
    (flags::VIRTUAL, DW_AT_virtuality, DW_VIRTUALITY_virtual.0),
    (flags::PASS_BY_VALUE, DW_AT_calling_convention, DW_CC_pass_by_value.0),
    (flags::PASS_BY_REFERENCE, DW_AT_calling_convention, DW_CC_pass_by_reference.0),
    (flags::BIG_ENDIAN, DW_AT_endianity, DW_END_big.0),
    (flags::LITTLE_ENDIAN, DW_AT_endianity, DW_END_little.0),
];

const SUBPROGRAM_FLAG_ATTRIBUTES: [(u64, DwAt); 5] = [
    (subprogram_flags::PURE, DW_AT_pure),
    (subprogram_flags::ELEMENTAL, DW_AT_elemental),
    (subprogram_flags::RECURSIVE, DW_AT_recursive),
    (subprogram_flags::MAIN, DW_AT_main_subprogram),
    (subprogram_flags::DELETED, DW_AT_deleted),
];

/// `None` for a node that has no entry.
pub fn tag_of(node: &Node) -> Option<DwTag> {
    Some(match node.kind {
        NodeKind::Subrange | NodeKind::SubrangeType => DW_TAG_subrange_type,
        NodeKind::GenericSubrange => DW_TAG_generic_subrange,
        NodeKind::Enumerator => DW_TAG_enumerator,
        NodeKind::SubroutineType => DW_TAG_subroutine_type,
        NodeKind::Subprogram => DW_TAG_subprogram,
        NodeKind::LexicalBlock => DW_TAG_lexical_block,
        NodeKind::Namespace => DW_TAG_namespace,
        NodeKind::CommonBlock => DW_TAG_common_block,
        NodeKind::Module => DW_TAG_module,
        NodeKind::TemplateTypeParameter => DW_TAG_template_type_parameter,
        NodeKind::LocalVariable if node.get(Field::Arg) != 0 => DW_TAG_formal_parameter,
        NodeKind::GlobalVariable | NodeKind::LocalVariable => DW_TAG_variable,
        NodeKind::Label => DW_TAG_label,
        NodeKind::Generic => return None,
        _ => DwTag(u16::try_from(node.get(Field::Tag)).ok().filter(|&tag| tag != 0)?),
    })
}

/// A unit's language, also where it is given by its DWARF 6 name.
pub fn language(unit: &Node) -> DwLang {
    match (unit.get(Field::Language), unit.get(Field::SourceLanguageName)) {
        (0, 0x03) => DW_LANG_C11,
        (0, 0x04) => DW_LANG_C_plus_plus_14,
        (0, 0x09) => DW_LANG_Fortran08,
        (0, 0x19) => DW_LANG_Rust,
        (language, _) => DwLang(language as u16),
    }
}

/// Whether a constant of this type is to be written without a sign.
pub fn is_unsigned<'a>(cx: &'a Context, ty: Option<&'a Node>) -> bool {
    let is_pointer = |ty: &Node| tag_of(ty) == Some(DW_TAG_pointer_type);
    let decisive = underlying_types(cx, ty).find(|ty| ty.kind == NodeKind::BasicType || is_pointer(ty));
    decisive.is_some_and(|ty| ![DW_ATE_signed, DW_ATE_signed_char].contains(&DwAte(ty.get(Field::Encoding) as u8)))
}

impl<'a> UnitWriter<'a, '_> {
    pub(super) fn attributes(&mut self, md: Md, node: &'a Node, tag: DwTag) {
        let declaration = node.reference(Field::Declaration).filter(|_| node.kind != NodeKind::CommonBlock);
        if let Some(declared) = declaration.and_then(|declaration| self.cx.node(declaration)) {
            self.reference(DW_AT_specification, declaration);
            self.attributes_beyond(declared, node);
        } else {
            self.plain_attributes(node, tag);
            self.source_position(node);
            self.flag_attributes(node.get(Field::Flags));
            self.kind_attributes(node, tag);
        }
        match node.kind {
            NodeKind::GlobalVariable => self.global_location(md, node),
            NodeKind::CommonBlock => {
                node.reference(Field::Declaration).into_iter().for_each(|md| self.global_location(md, node))
            }
            _ => {}
        }
    }

    /// What a definition adds to its declaration.
    fn attributes_beyond(&mut self, declaration: &Node, definition: &'a Node) {
        if let Some(name) = string_at(self.cx, definition, Field::LinkageName)
            && string_at(self.cx, declaration, Field::LinkageName).is_none()
        {
            self.out.string(DW_AT_linkage_name, name);
        }
        if [Field::File, Field::Line].iter().any(|&field| definition.get(field) != declaration.get(field)) {
            self.source_position(definition);
        }
        // A deduced result, or an array whose length the declaration left open.
        let (defined, declared) = match definition.kind {
            NodeKind::Subprogram => (self.result_type(definition), self.result_type(declaration)),
            _ => (definition.reference(Field::Type), declaration.reference(Field::BaseType)),
        };
        self.reference(DW_AT_type, defined.filter(|_| defined != declared));
    }

    fn result_type(&self, node: &Node) -> Option<Md> {
        let signature = if node.kind == NodeKind::SubroutineType { node } else { node_at(self.cx, node, Field::Type)? };
        list(self.cx, signature.reference(Field::Types)).next()?
    }

    fn plain_attributes(&mut self, node: &'a Node, tag: DwTag) {
        for (&(field, _), &word) in node.kind.fields().iter().zip(&node.words).filter(|(_, word)| **word != 0) {
            let Some((attribute, form)) = plain_attribute(field) else { continue };
            match form {
                Form::Text => {
                    if let Some(text) = string_at(self.cx, node, field) {
                        self.out.string(attribute, text);
                    }
                }
                Form::Number => self.out.number(attribute, word),
                Form::Bytes => self.out.nonzero(attribute, word / 8),
                Form::Flag => self.out.flag(attribute, true),
                Form::Reference if node.kind == NodeKind::Subprogram && field == Field::Type => {
                    self.reference(attribute, self.result_type(node));
                }
                Form::Reference => {
                    self.reference(if tag == DW_TAG_friend { DW_AT_friend } else { attribute }, Md::unpack(word))
                }
                Form::Dynamic => self.dynamic(attribute, Md::unpack(word)),
            }
        }
    }

    fn source_position(&mut self, node: &Node) {
        if let Some(file) = node.reference(Field::File)
            && let line @ 1.. = node.get(Field::Line)
            && node.kind != NodeKind::LexicalBlock
        {
            self.out.number(DW_AT_decl_file, self.files.number(file));
            self.out.number(DW_AT_decl_line, line);
        }
    }

    fn flag_attributes(&mut self, bits: u64) {
        if bits == 0 {
            return;
        }
        FLAG_ATTRIBUTES.iter().for_each(|&(flag, attribute)| self.out.flag(attribute, bits & flag != 0));
        for &(_, attribute, value) in FLAG_VALUES.iter().filter(|entry| bits & entry.0 != 0) {
            self.out.number(attribute, value.into());
        }
        let access =
            [DwAccess(0), DW_ACCESS_private, DW_ACCESS_protected, DW_ACCESS_public][(bits & flags::ACCESS) as usize];
        self.out.nonzero(DW_AT_accessibility, access.0.into());
    }

    fn kind_attributes(&mut self, node: &'a Node, tag: DwTag) {
        let cx = self.cx;
        match node.kind {
            NodeKind::Subprogram => self.subprogram_attributes(node),
            NodeKind::SubroutineType => {
                self.reference(DW_AT_type, self.result_type(node));
                // In C, `()` is a signature of nothing but `...`.
                let is_open = list(cx, node.reference(Field::Types)).skip(1).eq([None]);
                self.out.flag(DW_AT_prototyped, !is_open && node.get(Field::Flags) & flags::PROTOTYPED == 0);
            }
            NodeKind::GlobalVariable => {
                self.out.flag(DW_AT_external, node.get(Field::IsLocal) == 0);
                self.out.flag(DW_AT_declaration, node.get(Field::IsDefinition) == 0);
            }
            NodeKind::Enumerator => {
                self.constant(DW_AT_const_value, node.reference(Field::Value), node.get(Field::IsUnsigned) != 0)
            }
            NodeKind::Subrange | NodeKind::GenericSubrange => {
                self.index_type.into_iter().for_each(|ty| self.out.reference_to_offset(DW_AT_type, ty));
            }
            NodeKind::TemplateTypeParameter | NodeKind::TemplateValueParameter => {
                self.out.flag(DW_AT_default_value, node.get(Field::Defaulted) != 0 && self.version == Version::V5);
                self.constant(
                    DW_AT_const_value,
                    node.reference(Field::Value),
                    is_unsigned(cx, node_at(cx, node, Field::Type)),
                );
                if let Some(name) = string_at(cx, node, Field::Value) {
                    self.out.string(DW_AT_GNU_template_name, name);
                }
            }
            NodeKind::DerivedType if node.get(Field::Flags) & flags::STATIC_MEMBER != 0 => {
                self.out.flag(DW_AT_external, true);
                self.out.flag(DW_AT_declaration, node.get(Field::Flags) & flags::FORWARD_DECLARATION == 0);
                self.constant(DW_AT_const_value, node.reference(Field::ExtraData), is_unsigned(cx, Some(node)));
            }
            NodeKind::DerivedType if tag == DW_TAG_member || tag == DW_TAG_inheritance => {
                self.member_position(node, tag)
            }
            _ => self.type_attributes(node, tag),
        }
    }

    fn type_attributes(&mut self, node: &'a Node, tag: DwTag) {
        if tag == DW_TAG_ptr_to_member_type {
            return self.reference(DW_AT_containing_type, node.reference(Field::ExtraData));
        }
        if node.kind == NodeKind::FixedPointType {
            const SCALES: [DwAt; 2] = [DW_AT_binary_scale, DW_AT_decimal_scale];
            SCALES
                .get(node.get(Field::Kind) as usize)
                .into_iter()
                .for_each(|&scale| self.out.signed(scale, node.get(Field::Factor) as i64));
        }
        let is_record = [DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type].contains(&tag);
        let bits = number_at(self.cx, node, Field::Size);
        if bits.is_none() && node.get(Field::Size) != 0 {
            self.dynamic(DW_AT_bit_size, node.reference(Field::Size));
        } else if tag == DW_TAG_base_type || (is_record && node.get(Field::Flags) & flags::FORWARD_DECLARATION == 0) {
            self.out.number(DW_AT_byte_size, bits.unwrap_or(0).div_ceil(8));
        } else if tag != DW_TAG_variant_part
            && (tag != DW_TAG_array_type || node.get(Field::Flags) & flags::VECTOR != 0)
        {
            self.out.nonzero(DW_AT_byte_size, bits.unwrap_or(0).div_ceil(8));
        }
    }

    fn member_position(&mut self, node: &Node, tag: DwTag) {
        let (bits, offset) = (node.get(Field::Flags), number_at(self.cx, node, Field::Offset));
        if offset.is_none() && node.get(Field::Offset) != 0 {
            self.dynamic(DW_AT_data_bit_offset, node.reference(Field::Offset));
        } else if tag == DW_TAG_inheritance && bits & flags::VIRTUAL != 0 {
            // The base's offset is in the virtual table, this many bytes before where the object points.
            let mut code = Code::default();
            code.bytes.extend([DW_OP_dup.0, DW_OP_deref.0]);
            code.constant(offset.unwrap_or(0));
            code.bytes.extend([DW_OP_minus.0, DW_OP_deref.0, DW_OP_plus.0]);
            self.out.expression(DW_AT_data_member_location, &code, 0..code.len());
        } else if bits & flags::BIT_FIELD != 0 {
            self.out.number(DW_AT_bit_size, number_at(self.cx, node, Field::Size).unwrap_or(0));
            self.out.number(DW_AT_data_bit_offset, offset.unwrap_or(0));
        } else {
            self.out.number(DW_AT_data_member_location, offset.unwrap_or(0) / 8);
        }
    }

    fn subprogram_attributes(&mut self, node: &Node) {
        let bits = node.get(Field::SpFlags);
        self.out.flag(DW_AT_external, bits & subprogram_flags::LOCAL == 0);
        self.out.flag(
            DW_AT_declaration,
            bits & subprogram_flags::DEFINITION == 0 && node.get(Field::Flags) & flags::FORWARD_DECLARATION == 0,
        );
        SUBPROGRAM_FLAG_ATTRIBUTES.iter().for_each(|&(flag, attribute)| self.out.flag(attribute, bits & flag != 0));
        let convention =
            node_at(self.cx, node, Field::Type).map_or(0, |signature| signature.get(Field::CallingConvention));
        self.out.nonzero(DW_AT_calling_convention, if convention == DW_CC_normal.0.into() { 0 } else { convention });
        if bits & subprogram_flags::VIRTUALITY != 0 {
            self.out.number(DW_AT_virtuality, bits & subprogram_flags::VIRTUALITY);
            let mut code = Code::default();
            code.op_unsigned(DW_OP_constu, node.get(Field::VirtualIndex));
            self.out.expression(DW_AT_vtable_elem_location, &code, 0..code.len());
        }
    }

    /// A reference, unless the node is of a kind that has no entry.
    #[inline]
    pub(super) fn reference(&mut self, attribute: DwAt, target: Option<Md>) {
        if let Some(&(_, offset)) = self.stand_ins.iter().find(|stand_in| Some(stand_in.0) == target) {
            self.out.reference_to_offset(attribute, offset);
        } else if let Some(target) = target.filter(|&target| self.cx.node(target).and_then(tag_of).is_some()) {
            self.out.reference(attribute, Referent::Node(target));
        }
    }

    pub(super) fn constant(&mut self, attribute: DwAt, md: Option<Md>, is_unsigned: bool) {
        let Some(value) = md.and_then(|md| self.cx.md_constant(md)) else { return };
        let byte_count = || self.cx.store_size_of(self.cx.constant_type(value)) as usize;
        match (self.cx.constant(value), self.cx.as_signed(value)) {
            (_, Some(signed)) if !is_unsigned => self.out.signed(attribute, signed),
            (Some(Constant::Int(bits)), _) if is_unsigned && bits <= u64::MAX.into() => {
                self.out.number(attribute, bits as u64)
            }
            (Some(Constant::Int(bits) | Constant::Float(bits)), _) => {
                self.out.block(attribute, &bits.to_le_bytes()[..byte_count()])
            }
            _ => {}
        }
    }

    fn dynamic(&mut self, attribute: DwAt, md: Option<Md>) {
        match md.map(|md| self.cx.metadata(md)) {
            Some(&Metadata::Constant(value)) => match self.cx.as_signed(value) {
                // An array of unknown length.
                Some(-1) if attribute == DW_AT_count => {}
                Some(number @ 0..) => self.out.number(attribute, number as u64),
                _ => self.constant(attribute, md, false),
            },
            Some(Metadata::Node(node)) if node.kind == NodeKind::Expression => {
                let mut code = Code::default();
                let mut operations = computation(&node.words);
                operations.retain(|operation| operation.0 != DW_OP_stack_value.0.into());
                if code.operations(self.version, &operations, &[]).is_some() {
                    self.out.expression(attribute, &code, 0..code.len());
                }
            }
            _ => self.reference(attribute, md),
        }
    }
}
