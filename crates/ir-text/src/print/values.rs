//! Types, constants and the names of values.

use dashu_int::{IBig, UBig};
use limpid_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Name, Piece, Printer, Quoted, when};
use crate::floats;
use crate::spellings::OPERATION_FLAGS;

#[derive(Clone, Default)]
pub enum LocalName {
    /// Erased, or never placed.
    #[default]
    Missing,
    Number(u32),
    Text(Box<[u8]>),
}

impl Piece for LocalName {
    fn write(self, printer: &mut Printer<'_>) {
        match self {
            LocalName::Missing => put!(printer, "<badref>"),
            LocalName::Number(number) => put!(printer, number),
            LocalName::Text(name) => put!(printer, Name(&name)),
        }
    }
}

#[derive(Default)]
pub struct LocalNames {
    insts: Vec<LocalName>,
    pub blocks: Vec<LocalName>,
    addressed_blocks: FxHashMap<u32, Block>,
}

impl LocalNames {
    pub fn new(function: &Function) -> LocalNames {
        let mut names = LocalNames {
            insts: vec![LocalName::Missing; function.inst_count()],
            blocks: vec![LocalName::Missing; function.block_count()],
            addressed_blocks: FxHashMap::default(),
        };
        let (mut count, mut clashes, mut taken) = (0, 0, FxHashSet::default());
        let mut assign = |wanted: Option<&[u8]>| {
            let Some(wanted) = wanted else {
                count += 1;
                return LocalName::Number(count - 1);
            };
            // Passes copy names along with the code.
            let mut name: Box<[u8]> = wanted.into();
            while !taken.insert(name.clone()) {
                clashes += 1;
                name = [wanted, format!(".{clashes}").as_bytes()].concat().into();
            }
            LocalName::Text(name)
        };
        for param in function.params() {
            names.insts[param.index()] = assign(function.inst_name(param));
        }
        for block in function.blocks() {
            names.blocks[block.index()] = assign(function.block_name(block));
            names.addressed_blocks.extend(function.address_label(block).map(|label| (label, block)));
            for inst in function.insts(block).filter(|&inst| function.ty(inst) != Type::VOID) {
                names.insts[inst.index()] = assign(function.inst_name(inst));
            }
        }
        names
    }

    fn addressed_block(&self, label: u32) -> Option<LocalName> {
        self.addressed_blocks.get(&label).map(|block| self.blocks[block.index()].clone())
    }
}

impl Piece for Block {
    fn write(self, printer: &mut Printer<'_>) {
        put!(printer, "%", printer.locals.blocks.get(self.index()).cloned().unwrap_or_default());
    }
}

impl Piece for Global {
    fn write(self, printer: &mut Printer<'_>) {
        match &*printer.cx.global(self).name {
            [] => put!(printer, "@", printer.global_number(self)),
            name => put!(printer, "@", Name(name)),
        }
    }
}

impl Piece for Type {
    fn write(self, printer: &mut Printer<'_>) {
        match printer.cx.compound(self) {
            None => match (self.int_bits(), self.address_space()) {
                (Some(bits), _) => put!(printer, "i", bits),
                (_, Some(space)) => put!(printer, "ptr", when(space != 0, AddressSpace(space))),
                _ => put!(printer, self.primitive_name()),
            },
            Some(&Compound::Array { element, length }) => put!(printer, "[", length, " x ", element, "]"),
            Some(&Compound::Vector { element, length, scalable }) => {
                put!(printer, "<", when(scalable, "vscale x "), length, " x ", element, ">");
            }
            Some(Compound::Struct(definition)) => match definition.name.as_deref() {
                None => printer.structure(definition.packed, definition.fields.iter().copied()),
                Some(name) => {
                    printer.structures.number(self);
                    match name {
                        [] => put!(printer, "%", printer.unnamed_structures.number(self)),
                        name => put!(printer, "%", Name(name)),
                    }
                }
            },
            Some(Compound::Function(signature)) => {
                put!(printer, signature.result, " (");
                printer.list(signature.params.iter().copied());
                put!(printer, ellipsis(signature), ")");
            }
            Some(Compound::Target { name, types, ints }) => {
                put!(printer, "target(", Quoted(name));
                types.iter().for_each(|&ty| put!(printer, ", ", ty));
                ints.iter().for_each(|&int| put!(printer, ", ", int));
                put!(printer, ")");
            }
        }
    }
}

/// What follows the last parameter.
pub fn ellipsis(signature: &FunctionType) -> Option<&'static str> {
    when(signature.variadic, if signature.params.is_empty() { "..." } else { ", ..." })
}

pub struct AddressSpace(pub u32);

impl Piece for AddressSpace {
    fn write(self, printer: &mut Printer<'_>) {
        put!(printer, " addrspace(", self.0, ")");
    }
}

/// The flags that follow an opcode, each after a space.
impl Piece for Flags {
    fn write(mut self, printer: &mut Printer<'_>) {
        for (mask, word) in OPERATION_FLAGS {
            if self.contains(mask) {
                self -= mask;
                put!(printer, " ", word);
            }
        }
    }
}

/// A value after its type.
pub struct Typed(pub Value);

impl Piece for Typed {
    fn write(self, printer: &mut Printer<'_>) {
        put!(printer, printer.type_of(self.0), " ", self.0);
    }
}

impl Piece for Value {
    fn write(self, printer: &mut Printer<'_>) {
        let Some(inst) = self.as_inst() else { return printer.constant(self) };
        match printer.function.map(|function| (function.op(inst), function.operands(inst))) {
            Some((Op::LocalMetadata, &[wrapped])) => put!(printer, Typed(wrapped)),
            Some((Op::Label(block), _)) => put!(printer, block),
            _ => put!(printer, "%", printer.locals.insts.get(inst.index()).cloned().unwrap_or_default()),
        }
    }
}

impl Printer<'_> {
    pub(super) fn type_of(&self, value: Value) -> Type {
        match (value.as_inst(), self.function) {
            (None, _) => self.cx.constant_type(value),
            (Some(inst), function) => function.map_or(Type::VOID, |function| function.ty(inst)),
        }
    }

    pub(super) fn structure<T: Piece>(&mut self, packed: bool, members: impl ExactSizeIterator<Item = T>) {
        let padding = when(members.len() > 0, " ");
        put!(self, when(packed, "<"), "{", padding);
        self.list(members);
        put!(self, padding, "}", when(packed, ">"));
    }

    /// An integer constant in decimal.
    pub(super) fn integer(&mut self, value: Value, is_signed: bool) {
        let width = self.cx.constant_type(value).int_bits().unwrap_or(128);
        match self.cx.constant(value) {
            Some(Constant::Int(bits)) if is_signed => put!(self, sign_extend(bits, width)),
            Some(Constant::Int(bits)) => put!(self, bits.to_string()),
            Some(Constant::WideInt(words)) => {
                let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                let unsigned = IBig::from(UBig::from_le_bytes(&bytes));
                let is_negative = is_signed && unsigned >= IBig::ONE << (width as usize - 1);
                put!(self, (if is_negative { unsigned - (IBig::ONE << width as usize) } else { unsigned }).to_string());
            }
            _ => put!(self, Typed(value)),
        }
    }

    fn constant(&mut self, value: Value) {
        let cx = self.cx;
        let Some(constant) = cx.constant(value) else { return };
        let ty = cx.constant_type(value);
        match constant {
            Constant::Int(bits) if ty == Type::I1 => put!(self, bits != 0),
            Constant::Int(_) | Constant::WideInt(_) => self.integer(value, true),
            Constant::Float(bits) => put!(self, float_literal(ty, bits)),
            Constant::Zero if ty.is_pointer() => put!(self, "null"),
            Constant::Zero if ty == Type::TOKEN => put!(self, "none"),
            Constant::Zero => put!(self, "zeroinitializer"),
            Constant::Undef => put!(self, "undef"),
            Constant::Poison => put!(self, "poison"),
            Constant::Data(bytes) if cx.member_type(ty, 0) == Some(Type::I8) => put!(self, "c", Quoted(bytes)),
            Constant::Data(_) => {
                put!(self, "[");
                self.list((0..).map_while(|index| cx.constant_member(value, index)).map(Typed));
                put!(self, "]");
            }
            Constant::Aggregate(members) => self.aggregate(value, ty, members),
            Constant::Splat(lane) => put!(self, "splat (", Typed(lane), ")"),
            Constant::Global(global) => put!(self, global),
            Constant::Expr(expr) => self.expression(expr, ty),
            Constant::BlockAddress { function, label } => match self.addressed_block(function, label) {
                Some(block) => put!(self, "blockaddress(", function, ", %", block, ")"),
                // The block is gone, and all that remains of its address is that it is not null.
                None => put!(self, "inttoptr (i32 1 to ", ty, ")"),
            },
            Constant::DsoLocalEquivalent(global) => put!(self, "dso_local_equivalent ", global),
            Constant::NoCfi(global) => put!(self, "no_cfi ", global),
            Constant::PtrAuth(operands) => {
                let given = operands.iter().rposition(|&operand| !cx.is_zero(operand)).unwrap_or(0).max(1) + 1;
                put!(self, "ptrauth (");
                self.list(operands.iter().take(given).copied().map(Typed));
                put!(self, ")");
            }
            Constant::InlineAsm(asm) => {
                put!(self, "asm ", when(asm.side_effects, "sideeffect "), when(asm.align_stack, "alignstack "));
                put!(self, when(asm.intel_dialect, "inteldialect "), when(asm.can_unwind, "unwind "));
                put!(self, Quoted(&asm.text), ", ", Quoted(&asm.constraints));
            }
            Constant::Metadata(md) => put!(self, md),
            Constant::External { name, signature } => {
                self.externals.number((name, signature));
                put!(self, "@", Name(name));
            }
        }
    }

    fn aggregate(&mut self, value: Value, ty: Type, members: &[Value]) {
        let typed_members = members.iter().copied().map(Typed);
        let (open, close) = match self.cx.compound(ty) {
            Some(Compound::Struct(definition)) => return self.structure(definition.packed, typed_members),
            Some(Compound::Vector { .. }) => {
                let is_number = |&lane: &Value| {
                    matches!(self.cx.constant(lane), Some(Constant::Int(_) | Constant::WideInt(_) | Constant::Float(_)))
                };
                if let Some(lane) = self.cx.splat_value(value).filter(is_number) {
                    return put!(self, "splat (", Typed(lane), ")");
                }
                ("<", ">")
            }
            _ => ("[", "]"),
        };
        put!(self, open);
        self.list(typed_members);
        put!(self, close);
    }

    fn expression(&mut self, expr: &ConstExpr, ty: Type) {
        put!(self, expr.op.name(), expr.flags);
        if let Some((low, high)) = expr.in_range {
            put!(self, " inrange(", low, ", ", high, ")");
        }
        put!(self, " (");
        if let Op::Gep(source) = expr.op {
            put!(self, source, ", ");
        }
        self.list(expr.operands.iter().copied().map(Typed));
        put!(self, when(expr.op.is_cast(), (" to ", ty)), ")");
    }

    fn addressed_block(&mut self, global: Global, label: u32) -> Option<LocalName> {
        if self.function.is_some_and(|function| function.global() == global) {
            return self.locals.addressed_block(label);
        }
        let Some(body) = self.bodies.get(global.index()) else {
            // Only a fragment is being written, and the other function is not at hand.
            return Some(LocalName::Text(format!("label.{label}").into_bytes().into()));
        };
        let body = body.as_ref()?;
        self.foreign_locals.entry(global).or_insert_with(|| LocalNames::new(body)).addressed_block(label)
    }
}

fn float_literal(ty: Type, bits: u128) -> String {
    let (low, high) = (bits as u64, (bits >> 64) as u64);
    match ty {
        Type::HALF => format!("0xH{low:04X}"),
        Type::BFLOAT => format!("0xR{low:04X}"),
        Type::FLOAT => floats::double_literal(floats::widen(low as u32)),
        Type::X86_FP80 => format!("0xK{high:04X}{low:016X}"),
        Type::FP128 => format!("0xL{low:016X}{high:016X}"),
        Type::PPC_FP128 => format!("0xM{low:016X}{high:016X}"),
        _ => floats::double_literal(low),
    }
}
