//! The metadata graph: what each field of a debug-info node may refer to.

use gimli::constants::*;
use limpid_ir::{Field, FieldType, Md, Metadata, Node, NodeKind, is_valid_expression};

use crate::{Check, Place, Verifier, at, ensure};

/// What a reference may be.
#[derive(Clone, Copy)]
enum Class {
    Any,
    Kind(NodeKind),
    Type,
    Scope,
    LocalScope,
    /// A constant, a variable or an expression.
    Bound,
    TemplateParameter,
    Retained,
    Macro,
    DebugNode,
    List(&'static Class),
}

fn is_type(kind: NodeKind) -> bool {
    use NodeKind::*;
    matches!(
        kind,
        BasicType | DerivedType | CompositeType | SubroutineType | StringType | FixedPointType | SubrangeType
    )
}

fn class_of(kind: NodeKind, field: Field) -> Class {
    use {Class::*, NodeKind as Of};
    match (kind, field) {
        (Of::Module | Of::GlobalVariable, Field::Scope) | (Of::Module, Field::File) => Any,
        (_, Field::File) => Kind(Of::File),
        (Of::Location | Of::LexicalBlock | Of::LexicalBlockFile | Of::LocalVariable | Of::Label, Field::Scope) => {
            LocalScope
        }

        (_, Field::Scope) => Scope,
        (_, Field::InlinedAt) => Kind(Of::Location),
        (Of::Subprogram, Field::Type) => Kind(Of::SubroutineType),
        (_, Field::Type | Field::BaseType | Field::ContainingType | Field::VtableHolder) => Type,
        (_, Field::Types | Field::ThrownTypes) => List(&Type),
        (_, Field::Count | Field::LowerBound | Field::UpperBound | Field::Stride | Field::Bias) => Bound,
        (_, Field::Size | Field::Offset) => Bound,
        (_, Field::TemplateParams) => List(&TemplateParameter),
        (_, Field::Elements) => List(&Any),
        (_, Field::RetainedNodes) => List(&Retained),
        (_, Field::RetainedTypes) => List(&Scope),
        (_, Field::Enums) => List(&Kind(Of::CompositeType)),
        (_, Field::Globals) => List(&Kind(Of::GlobalVariableExpression)),
        (_, Field::Imports) => List(&Kind(Of::ImportedEntity)),
        (_, Field::Macros | Field::Nodes) => List(&Macro),
        (_, Field::Unit) => Kind(Of::CompileUnit),
        (_, Field::Var) => Kind(Of::GlobalVariable),
        (_, Field::Expr) => Kind(Of::Expression),
        (_, Field::Entity) => DebugNode,
        (Of::Subprogram, Field::Declaration) => Kind(Of::Subprogram),
        (Of::GlobalVariable, Field::Declaration) | (_, Field::Discriminator) => Kind(Of::DerivedType),
        _ => Any,
    }
}

fn allowed_tags(kind: NodeKind) -> Option<&'static [DwTag]> {
    const POINTER_AUTH: DwTag = DwTag(0x4300);
    Some(match kind {
        NodeKind::BasicType => &[DW_TAG_base_type, DW_TAG_unspecified_type, DW_TAG_string_type],
        NodeKind::FixedPointType => &[DW_TAG_base_type],
        NodeKind::StringType => &[DW_TAG_string_type],
        NodeKind::DerivedType => &[
            DW_TAG_member,
            DW_TAG_pointer_type,
            DW_TAG_typedef,
            DW_TAG_const_type,
            DW_TAG_volatile_type,
            DW_TAG_restrict_type,
            DW_TAG_atomic_type,
            DW_TAG_immutable_type,
            DW_TAG_reference_type,
            DW_TAG_rvalue_reference_type,
            DW_TAG_ptr_to_member_type,
            DW_TAG_variable,
            DW_TAG_inheritance,
            DW_TAG_friend,
            DW_TAG_set_type,
            DW_TAG_template_alias,
            POINTER_AUTH,
        ],
        NodeKind::CompositeType => &[
            DW_TAG_structure_type,
            DW_TAG_array_type,
            DW_TAG_union_type,
            DW_TAG_enumeration_type,
            DW_TAG_class_type,
            DW_TAG_variant_part,
            DW_TAG_variant,
            DW_TAG_namelist,
        ],
        NodeKind::TemplateValueParameter => {
            &[DW_TAG_template_value_parameter, DW_TAG_GNU_template_template_param, DW_TAG_GNU_template_parameter_pack]
        }
        NodeKind::ImportedEntity => &[DW_TAG_imported_module, DW_TAG_imported_declaration],
        _ => return None,
    })
}

impl Verifier<'_> {
    /// Checks all that the roots collected so far lead to.
    pub(crate) fn reachable_nodes(&mut self, seen: &mut Vec<bool>) -> Check {
        let cx = self.cx;
        seen.resize(cx.metadata_count(), false);
        while let Some(md) = self.roots.pop() {
            if std::mem::replace(&mut seen[md.index()], true) {
                continue;
            }
            match cx.metadata(md) {
                Metadata::Node(node) => {
                    at(Place::Node(md), self.node(node))?;
                    self.roots.extend(node.references().filter(|reference| !seen[reference.index()]));
                }
                // It may name a global that is gone.
                &Metadata::Constant(value) if self.base_global(value).is_none() => self.constant(value)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn belongs(&self, md: Md, class: Class) -> bool {
        use NodeKind::*;
        let Some(node) = self.cx.node(md) else {
            return matches!(class, Class::Any) || (matches!(class, Class::Bound) && self.integer(Some(md)).is_some());
        };
        let is_local_scope = matches!(node.kind, Subprogram | LexicalBlock | LexicalBlockFile);
        match class {
            Class::Any => true,
            Class::Kind(kind) => node.kind == kind,
            Class::Type => is_type(node.kind),
            Class::LocalScope => is_local_scope,
            Class::Scope => {
                is_local_scope
                    || is_type(node.kind)
                    || matches!(node.kind, File | CompileUnit | Namespace | Module | CommonBlock)
            }
            Class::Bound => matches!(node.kind, LocalVariable | GlobalVariable | Expression | DerivedType),
            Class::TemplateParameter => matches!(node.kind, TemplateTypeParameter | TemplateValueParameter),
            Class::Retained => is_type(node.kind) || matches!(node.kind, LocalVariable | Label | ImportedEntity),
            Class::Macro => matches!(node.kind, Macro | MacroFile),
            Class::DebugNode => !matches!(node.kind, Tuple | Expression | Location | AssignId),
            // Among types, null stands for void.
            Class::List(member) => {
                let allows_null = matches!(member, Class::Type);
                node.kind == Tuple
                    && node.operands().all(|operand| operand.map_or(allows_null, |md| self.belongs(md, *member)))
            }
        }
    }

    fn node(&self, node: &Node) -> Check {
        for (&(field, ty), &word) in node.kind.fields().iter().zip(&node.words) {
            let fits = match (ty, Md::unpack(word)) {
                (FieldType::String, Some(md)) => self.cx.md_string(md).is_some(),
                (FieldType::Node | FieldType::Number, Some(md)) => self.belongs(md, class_of(node.kind, field)),
                (FieldType::Node, None) => {
                    !matches!(class_of(node.kind, field), Class::LocalScope) && field != Field::Var
                }
                _ => true,
            };
            require!(fits, "the field '{}' of a {} cannot hold this", field.name(), node.kind.name());
        }
        let tag = DwTag(node.get(Field::Tag) as u16);
        require!(
            allowed_tags(node.kind).is_none_or(|tags| tags.contains(&tag)),
            "a {} cannot have the tag {tag}",
            node.kind.name()
        );
        self.combinations(node, tag)
    }

    /// The rules that tie a node's fields together.
    fn combinations(&self, node: &Node, tag: DwTag) -> Check {
        const BOTH_REFERENCE_FLAGS: u64 = 0x6000;
        const BOTH_PASSING_FLAGS: u64 = 0xc0_0000;
        const DEFINITION: u64 = 8;
        let cx = self.cx;
        let has = |field| node.get(field) != 0;
        if matches!(node.kind, NodeKind::CompositeType | NodeKind::SubroutineType | NodeKind::Subprogram) {
            require!(
                node.get(Field::Flags) & BOTH_REFERENCE_FLAGS != BOTH_REFERENCE_FLAGS,
                "a reference cannot be both an lvalue and an rvalue"
            );
        }
        match node.kind {
            NodeKind::Expression => ensure(is_valid_expression(&node.words), "this expression is not valid"),
            NodeKind::Subrange => ensure(
                !has(Field::Count) || !has(Field::UpperBound),
                "a subrange has a count or an upper bound, not both",
            ),
            NodeKind::GenericSubrange => {
                let fits = has(Field::Count) != has(Field::UpperBound) && has(Field::LowerBound) && has(Field::Stride);
                ensure(fits, "a generic subrange has a lower bound, a stride, and either a count or an upper bound")
            }
            NodeKind::DerivedType => {
                let is_pointer =
                    [DW_TAG_pointer_type, DW_TAG_reference_type, DW_TAG_rvalue_reference_type].contains(&tag);
                ensure(is_pointer || !has(Field::DwarfAddressSpace), "only a pointer or reference has an address space")
            }
            NodeKind::CompositeType => {
                for field in [Field::DataLocation, Field::Associated, Field::Allocated, Field::Rank] {
                    require!(tag == DW_TAG_array_type || !has(field), "only an array has the field '{}'", field.name());
                }
                require!(
                    node.get(Field::Flags) & BOTH_PASSING_FLAGS != BOTH_PASSING_FLAGS,
                    "a type is passed by value or by reference"
                );
                require!(tag != DW_TAG_array_type || has(Field::BaseType), "an array needs a base type");
                ensure(
                    tag == DW_TAG_variant_part || !has(Field::Discriminator),
                    "only a variant part has a discriminator",
                )
            }
            NodeKind::File => {
                let digits = self.string(node.reference(Field::Checksum)).unwrap_or_default();
                let length = [0, 32, 40, 64].get(node.get(Field::ChecksumKind) as usize);
                ensure(
                    length == Some(&digits.len()) && digits.iter().all(u8::is_ascii_hexdigit),
                    "the checksum does not fit its kind",
                )
            }
            NodeKind::CompileUnit => {
                let file = node.reference(Field::File).and_then(|file| cx.node(file));
                ensure(
                    node.distinct && file.is_some_and(|file| file.get(Field::Filename) != 0),
                    "a compile unit is distinct and has a named file",
                )
            }
            NodeKind::Subprogram => {
                require!(has(Field::File) || !has(Field::Line), "a line needs a file");
                let is_definition = node.get(Field::SpFlags) & DEFINITION != 0;
                require!(!is_definition || node.distinct, "a subprogram's definition must be distinct");
                ensure(is_definition == has(Field::Unit), "a subprogram has a unit exactly if it is a definition")
            }
            NodeKind::GlobalVariable => {
                ensure(has(Field::Type) || !has(Field::IsDefinition), "a variable's definition needs a type")
            }
            _ => Ok(()),
        }
    }
}
