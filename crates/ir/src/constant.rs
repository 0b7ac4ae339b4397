//! Constants, interned in canonical form.

use crate::{Bytes, Compound, Context, Flags, Global, Md, Op, Type, Value, sign_extend, truncate};

/// What a constant [`Value`] is.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Constant<'a> {
    /// An integer of at most 128 bits, zero-extended.
    Int(u128),
    /// A wider integer: little-endian words, without leading zero words.
    WideInt(&'a [u64]),
    /// The bit pattern of a floating-point number.
    Float(u128),
    /// `null`, `none` or `zeroinitializer`. Never an integer or floating-point scalar.
    Zero,
    Undef,
    Poison,
    /// The members of a structure, fixed vector, or array that is not `Data`.
    Aggregate(&'a [Value]),
    /// An array of plain numbers of 8 to 64 bits, as little-endian bytes.
    Data(&'a [u8]),
    /// A scalable vector with this value in every lane.
    Splat(Value),
    Global(Global),
    Expr(&'a ConstExpr),
    /// The block of `function` whose [`crate::Function::address_label`] is `label`.
    BlockAddress {
        function: Global,
        label: u32,
    },
    DsoLocalEquivalent(Global),
    NoCfi(Global),
    /// Pointer, key, discriminator, address discriminator and deactivation symbol.
    PtrAuth(&'a [Value]),
    InlineAsm(&'a InlineAsm),
    Metadata(Md),
    /// A function that a pass calls and the module may not declare; see [`Context::external_function`].
    External {
        name: &'a [u8],
        signature: Type,
    },
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct ConstExpr {
    pub op: Op,
    pub flags: Flags,
    pub operands: Box<[Value]>,
    /// The bounds of a `getelementptr inrange`.
    pub in_range: Option<(i64, i64)>,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct InlineAsm {
    pub signature: Type,
    pub text: Bytes,
    pub constraints: Bytes,
    pub side_effects: bool,
    pub align_stack: bool,
    pub intel_dialect: bool,
    pub can_unwind: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Pooled {
    Int([u64; 2]),
    WideInt(Box<[u64]>),
    Float([u64; 2]),
    Zero,
    Undef,
    Poison,
    Aggregate(Box<[Value]>),
    Data(Bytes),
    Splat(Value),
    Expr(Box<ConstExpr>),
    BlockAddress(Global, u32),
    DsoLocalEquivalent(Global),
    NoCfi(Global),
    PtrAuth(Box<[Value]>),
    InlineAsm(Box<InlineAsm>),
    Metadata(Md),
    External(Bytes, Type),
}

fn split(bits: u128) -> [u64; 2] {
    [bits as u64, (bits >> 64) as u64]
}

fn join([low, high]: [u64; 2]) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

/// The size in bytes of an element type that [`Constant::Data`] can hold.
pub fn data_element_size(element: Type) -> Option<usize> {
    let bits = element.int_bits().or(element.float_bits())?;
    matches!(bits, 8 | 16 | 32 | 64).then_some(bits as usize / 8)
}

impl Context {
    fn pool(&self, ty: Type, constant: Pooled) -> Value {
        Value::pooled(self.constants.intern((ty, constant)))
    }

    /// Describes `value`, or gives `None` for a local value.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<Constant<'_>> {
        if let Some((ty, signed)) = value.as_small_int() {
            return Some(Constant::Int(truncate(signed as u128, ty.int_bits()?)));
        }
        if !value.is_constant() {
            return None;
        }
        if let Some(global) = value.as_global() {
            return Some(Constant::Global(global));
        }
        Some(match &self.constants.get(value.pool_index()).1 {
            Pooled::Int(words) => Constant::Int(join(*words)),
            Pooled::WideInt(words) => Constant::WideInt(words),
            Pooled::Float(words) => Constant::Float(join(*words)),
            Pooled::Zero => Constant::Zero,
            Pooled::Undef => Constant::Undef,
            Pooled::Poison => Constant::Poison,
            Pooled::Aggregate(members) => Constant::Aggregate(members),
            Pooled::Data(bytes) => Constant::Data(bytes),
            Pooled::Splat(lane) => Constant::Splat(*lane),
            Pooled::Expr(expr) => Constant::Expr(expr),
            &Pooled::BlockAddress(function, label) => Constant::BlockAddress { function, label },
            Pooled::DsoLocalEquivalent(global) => Constant::DsoLocalEquivalent(*global),
            Pooled::NoCfi(global) => Constant::NoCfi(*global),
            Pooled::PtrAuth(operands) => Constant::PtrAuth(operands),
            Pooled::InlineAsm(asm) => Constant::InlineAsm(asm),
            Pooled::Metadata(md) => Constant::Metadata(*md),
            Pooled::External(name, signature) => Constant::External { name, signature: *signature },
        })
    }

    /// The type of a value that is not local.
    #[inline]
    pub fn constant_type(&self, value: Value) -> Type {
        debug_assert!(value.is_constant());
        match (value.as_small_int(), value.as_global()) {
            (Some((ty, _)), _) => ty,
            (_, Some(global)) => Type::pointer(self.globals[global].address_space),
            _ => self.constants.get(value.pool_index()).0,
        }
    }

    /// The canonical constant of type `ty` that `constant` describes.
    pub fn intern_constant(&self, ty: Type, constant: Constant<'_>) -> Value {
        let pooled = match constant {
            Constant::Int(bits) => return self.int(ty, bits),
            Constant::WideInt(words) => return self.wide_int(ty, words),
            Constant::Zero => return self.zero(ty),
            Constant::Aggregate(members) => return self.aggregate(ty, members),
            Constant::Data(bytes) => return self.data(ty, bytes),
            Constant::Splat(lane) => return self.splat(ty, lane),
            Constant::Global(global) => return global.into(),
            Constant::Float(bits) => Pooled::Float(split(bits)),
            Constant::Undef => Pooled::Undef,
            Constant::Poison => Pooled::Poison,
            Constant::Expr(expr) => Pooled::Expr(Box::new(expr.clone())),
            Constant::BlockAddress { function, label } => Pooled::BlockAddress(function, label),
            Constant::DsoLocalEquivalent(global) => Pooled::DsoLocalEquivalent(global),
            Constant::NoCfi(global) => Pooled::NoCfi(global),
            Constant::PtrAuth(operands) => Pooled::PtrAuth(operands.into()),
            Constant::InlineAsm(asm) => Pooled::InlineAsm(Box::new(asm.clone())),
            Constant::Metadata(md) => Pooled::Metadata(md),
            Constant::External { name, signature } => Pooled::External(name.into(), signature),
        };
        self.pool(ty, pooled)
    }

    /// An integer, truncated or zero-extended to `ty`. A vector type gives a splat.
    #[inline]
    pub fn int(&self, ty: Type, bits: u128) -> Value {
        match ty.int_bits() {
            Some(width @ ..=128) => Value::small_int(ty, sign_extend(bits, width))
                .unwrap_or_else(|| self.pool(ty, Pooled::Int(split(truncate(bits, width))))),
            _ => self.wide_or_splat(ty, bits),
        }
    }

    fn wide_or_splat(&self, ty: Type, bits: u128) -> Value {
        match self.as_vector(ty) {
            Some((element, _)) => self.splat(ty, self.int(element, bits)),
            None => self.wide_int(ty, &split(bits)),
        }
    }

    /// An integer, truncated or sign-extended to `ty`. A vector type gives a splat.
    #[inline]
    pub fn signed_int(&self, ty: Type, value: i64) -> Value {
        match self.scalar_type(ty).int_bits() {
            Some(width @ 129..) if value < 0 => {
                let mut words = vec![u64::MAX; width.div_ceil(64) as usize];
                words[0] = value as u64;
                self.splat(ty, self.wide_int(Type::int(width), &words))
            }
            _ => self.int(ty, value as u128),
        }
    }

    /// An integer of any width from little-endian words, truncated or zero-extended.
    pub fn wide_int(&self, ty: Type, words: &[u64]) -> Value {
        let width = ty.int_bits().expect("an integer type");
        if width <= 128 {
            return self.int(ty, join([0, 1].map(|index| words.get(index).copied().unwrap_or(0))));
        }
        let mut words = words[..words.len().min(width.div_ceil(64) as usize)].to_vec();
        if let Some(partial) = words.get_mut(width as usize / 64) {
            *partial &= (1 << (width % 64)) - 1;
        }
        words.truncate(words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1));
        self.pool(ty, Pooled::WideInt(words.into()))
    }

    /// A floating-point number from its bits. A vector type gives a splat.
    pub fn float(&self, ty: Type, bits: u128) -> Value {
        self.splat(ty, self.pool(self.scalar_type(ty), Pooled::Float(split(bits))))
    }

    pub fn zero(&self, ty: Type) -> Value {
        if ty.is_int() {
            self.int(ty, 0)
        } else if ty.is_float() {
            self.float(ty, 0)
        } else {
            self.pool(ty, Pooled::Zero)
        }
    }

    pub fn undef(&self, ty: Type) -> Value {
        self.pool(ty, Pooled::Undef)
    }

    pub fn poison(&self, ty: Type) -> Value {
        self.pool(ty, Pooled::Poison)
    }

    /// The vector `ty` with `lane` in every lane, or `lane` itself if `ty` is a scalar.
    pub fn splat(&self, ty: Type, lane: Value) -> Value {
        match self.compound(ty) {
            Some(&Compound::Vector { length, scalable, .. }) => self.uniform(ty, &[lane]).unwrap_or_else(|| {
                let lanes = || Pooled::Aggregate(vec![lane; length as usize].into());
                self.pool(ty, if scalable { Pooled::Splat(lane) } else { lanes() })
            }),
            _ => lane,
        }
    }

    /// The short form of an aggregate whose members are all zero, all poison or all undef.
    fn uniform(&self, ty: Type, members: &[Value]) -> Option<Value> {
        let all = |wanted| members.iter().all(|&member| self.constant(member) == Some(wanted));
        if members.iter().all(|&member| self.is_zero(member)) {
            Some(self.zero(ty))
        } else if all(Constant::Poison) {
            Some(self.poison(ty))
        } else {
            all(Constant::Undef).then(|| self.undef(ty))
        }
    }

    pub fn aggregate(&self, ty: Type, members: &[Value]) -> Value {
        let as_data = || {
            let Compound::Array { element, .. } = *self.compound(ty)? else { return None };
            let size = data_element_size(element)?;
            let mut bytes = Vec::with_capacity(size * members.len());
            for &member in members {
                let (Constant::Int(bits) | Constant::Float(bits)) = self.constant(member)? else { return None };
                bytes.extend_from_slice(&bits.to_le_bytes()[..size]);
            }
            Some(Pooled::Data(bytes.into()))
        };
        self.uniform(ty, members)
            .unwrap_or_else(|| self.pool(ty, as_data().unwrap_or_else(|| Pooled::Aggregate(members.into()))))
    }

    /// An array or vector of plain numbers, from their little-endian bytes.
    pub fn data(&self, ty: Type, bytes: &[u8]) -> Value {
        if bytes.iter().all(|&byte| byte == 0) {
            return self.zero(ty);
        }
        let Some((element, length)) = self.as_vector(ty) else { return self.pool(ty, Pooled::Data(bytes.into())) };
        let lanes: Vec<Value> =
            (0..length as usize).filter_map(|lane| self.data_element(element, bytes, lane)).collect();
        self.aggregate(ty, &lanes)
    }

    fn data_element(&self, element: Type, bytes: &[u8], index: usize) -> Option<Value> {
        let size = data_element_size(element)?;
        let mut bits = [0; 16];
        bits[..size].copy_from_slice(bytes.chunks_exact(size).nth(index)?);
        let bits = u128::from_le_bytes(bits);
        Some(if element.is_int() { self.int(element, bits) } else { self.float(element, bits) })
    }

    /// A callee for an intrinsic or library function: its declaration, or else a stand-in that writers
    /// must first turn into one with [`crate::Module::declare_externals`].
    pub fn external_function(&self, name: &[u8], signature: Type) -> Value {
        match self.global_named(name) {
            Some(global) => global.into(),
            None => self.pool(Type::PTR, Pooled::External(name.into(), signature)),
        }
    }

    /// The zero-extended value of an integer constant of at most 128 bits.
    #[inline]
    pub fn as_unsigned(&self, value: Value) -> Option<u128> {
        match self.constant(value)? {
            Constant::Int(bits) => Some(bits),
            _ => None,
        }
    }

    /// The sign-extended value of an integer constant, if it fits.
    #[inline]
    pub fn as_signed(&self, value: Value) -> Option<i64> {
        if let Some((_, signed)) = value.as_small_int() {
            return Some(signed.into());
        }
        sign_extend(self.as_unsigned(value)?, self.constant_type(value).int_bits()?).try_into().ok()
    }

    /// Whether every bit of `value` is known to be zero.
    #[inline]
    pub fn is_zero(&self, value: Value) -> bool {
        matches!(
            self.constant(value),
            Some(Constant::Int(0) | Constant::Float(0) | Constant::WideInt([]) | Constant::Zero)
        )
    }

    #[inline]
    pub fn is_undef_or_poison(&self, value: Value) -> bool {
        matches!(self.constant(value), Some(Constant::Undef | Constant::Poison))
    }

    /// Member `index` of a constant structure, array or vector.
    pub fn constant_member(&self, value: Value, index: u64) -> Option<Value> {
        let constant = self.constant(value)?;
        let ty = self.constant_type(value);
        let member = self.member_type(ty, index).filter(|_| Some(index) < self.member_count(ty))?;
        match constant {
            Constant::Zero | Constant::Undef | Constant::Poison => Some(self.intern_constant(member, constant)),
            Constant::Aggregate(members) => members.get(index as usize).copied(),
            Constant::Data(bytes) => self.data_element(member, bytes, index as usize),
            Constant::Splat(lane) => Some(lane),
            _ => None,
        }
    }

    /// The value in every lane of a constant vector, or a constant scalar itself.
    pub fn splat_value(&self, value: Value) -> Option<Value> {
        match self.constant(value)? {
            _ if self.as_vector(self.constant_type(value)).is_none() => Some(value),
            Constant::Aggregate(lanes) => lanes.iter().all(|&lane| lane == lanes[0]).then(|| lanes[0]),
            _ => self.constant_member(value, 0),
        }
    }

    /// The constants that `value` is directly built from.
    pub fn constant_operands(&self, value: Value) -> smallvec::SmallVec<[Value; 4]> {
        match self.constant(value) {
            Some(Constant::Aggregate(operands) | Constant::PtrAuth(operands)) => operands.into(),
            Some(Constant::Expr(expr)) => expr.operands[..].into(),
            Some(Constant::Splat(lane)) => [lane][..].into(),
            Some(
                Constant::BlockAddress { function: global, .. }
                | Constant::DsoLocalEquivalent(global)
                | Constant::NoCfi(global),
            ) => [global.into()][..].into(),
            _ => smallvec::SmallVec::new(),
        }
    }
}
