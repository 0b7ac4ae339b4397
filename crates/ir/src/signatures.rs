//! The signatures of intrinsics, and the type suffixes in their names.

use std::fmt::Write;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::*;

/// The pattern that an intrinsic's type must fit. `signatures.txt` explains the notation.
#[derive(Clone, Copy)]
pub struct IntrinsicSignature {
    /// The name without `llvm.` and without type suffixes.
    pub stem: &'static str,
    results: &'static str,
    params: &'static str,
}

static SIGNATURES: LazyLock<FxHashMap<&str, IntrinsicSignature>> = LazyLock::new(|| {
    let mut table = FxHashMap::default();
    let (mut results, mut params) = ("", "");
    for line in include_str!("signatures.txt").lines().filter(|line| !line.starts_with(';')) {
        match line.split_once('(') {
            Some((before, after)) => (results, params) = (before, after.trim_end_matches(')')),
            None => {
                table.extend(line.split_whitespace().map(|stem| (stem, IntrinsicSignature { stem, results, params })))
            }
        }
    }
    table
});

fn is_overload(pattern: &str) -> bool {
    pattern.starts_with("any")
}

impl IntrinsicSignature {
    /// The signature of the function `name`, if it is an intrinsic that limpid knows.
    pub fn of(name: &[u8]) -> Option<IntrinsicSignature> {
        let full = str::from_utf8(name.strip_prefix(b"llvm.")?).ok()?;
        let ends = std::iter::once(full.len()).chain(full.rmatch_indices('.').map(|(end, _)| end));
        let signature = *ends.filter_map(|end| SIGNATURES.get(&full[..end])).next()?;
        let has_overloads = signature.results.split(' ').chain(signature.params()).any(is_overload);
        (has_overloads || full == signature.stem).then_some(signature)
    }

    fn params(&self) -> impl Iterator<Item = &'static str> {
        self.params.split_whitespace().filter(|&pattern| pattern != "...").map(|pattern| pattern.trim_end_matches('!'))
    }

    /// Whether parameter `index` must be given as a constant.
    pub fn is_immediate(&self, index: usize) -> bool {
        self.params.split_whitespace().nth(index).is_some_and(|pattern| pattern.ends_with('!'))
    }

    /// The types that the name must end in, if `ty` fits.
    pub fn overloads(&self, cx: &Context, ty: Type) -> Option<Vec<Type>> {
        let actual = cx.as_function_type(ty)?;
        let results: Vec<&str> = self.results.split_whitespace().collect();
        let result_types = match results.len() {
            1 => std::slice::from_ref(&actual.result),
            _ => &cx.as_struct(actual.result).filter(|fields| !fields.packed)?.fields,
        };
        let counts_agree = results.len() == result_types.len() && self.params().count() == actual.params.len();
        let pairs = results.into_iter().chain(self.params()).zip(result_types.iter().chain(&actual.params).copied());
        let pairs: Vec<(&str, Type)> = pairs.collect();
        let overloads: Vec<Type> = pairs.iter().filter(|pair| is_overload(pair.0)).map(|pair| pair.1).collect();
        let fits = counts_agree
            && actual.variadic == self.params.ends_with("...")
            && pairs.iter().all(|&(pattern, ty)| fits(cx, pattern, ty, &overloads));
        fits.then_some(overloads)
    }

    /// The full name of this intrinsic when it has type `ty`, if `ty` fits.
    pub fn symbol(&self, cx: &Context, ty: Type) -> Option<Vec<u8>> {
        let mut name = format!("llvm.{}", self.stem);
        for overload in self.overloads(cx, ty)? {
            name.push('.');
            cx.mangle(overload, &mut name);
        }
        Some(name.into_bytes())
    }
}

fn fits(cx: &Context, pattern: &str, ty: Type, overloads: &[Type]) -> bool {
    let scalar = cx.scalar_type(ty);
    match pattern.split_once('#') {
        Some((form, index)) => {
            index.parse().ok().and_then(|index: usize| overloads.get(index)).is_some_and(|&other| match form {
                "" => ty == other,
                "element" => cx.as_vector(other).is_some_and(|(element, _)| ty == element),
                _ => cx.vector_shape(ty) == cx.vector_shape(other) && fits(cx, form, scalar, &[]),
            })
        }
        None => match pattern {
            "any" => true,
            "anyint" => scalar.is_int(),
            "anyfloat" => scalar.is_float(),
            "anyptr" => ty.is_pointer(),
            "anyvector" => scalar != ty,
            _ => ty.compound_index().is_none() && format!("{ty:?}") == pattern,
        },
    }
}

impl Context {
    /// Appends the spelling that `ty` has in an intrinsic's name.
    pub fn mangle(&self, ty: Type, name: &mut String) {
        let mut list = |prefix: &str, types: &[Type], separator: &str, suffix: &str| {
            name.push_str(prefix);
            for &ty in types {
                name.push_str(separator);
                self.mangle(ty, name);
            }
            name.push_str(suffix);
        };
        match self.compound(ty) {
            Some(&Compound::Array { element, length }) => list(&format!("a{length}"), &[element], "", ""),
            Some(&Compound::Vector { element, length, scalable }) => {
                list(&format!("{}v{length}", if scalable { "nx" } else { "" }), &[element], "", "");
            }
            Some(Compound::Struct(definition)) => match &definition.name {
                Some(own) => list(&format!("s_{}", String::from_utf8_lossy(own)), &[], "", "s"),
                None => list("sl_", &definition.fields, "", "s"),
            },
            Some(Compound::Function(signature)) => {
                let types = [&[signature.result], &*signature.params].concat();
                list("f_", &types, "", if signature.variadic { "varargf" } else { "f" });
            }
            Some(Compound::Target { name: own, types, ints }) => {
                let ints: String = ints.iter().map(|int| format!("_{int}")).collect();
                list(&format!("t{}", String::from_utf8_lossy(own)), types, "_", &(ints + "t"));
            }
            None => {
                let _ = match (ty, ty.address_space(), ty.float_bits()) {
                    (Type::VOID, ..) => write!(name, "isVoid"),
                    (Type::METADATA, ..) => write!(name, "Metadata"),
                    (Type::X86_AMX, ..) => write!(name, "x86amx"),
                    (Type::BFLOAT, ..) => write!(name, "bf16"),
                    (Type::PPC_FP128, ..) => write!(name, "ppcf128"),
                    (_, Some(space), _) => write!(name, "p{space}"),
                    (_, _, Some(bits)) => write!(name, "f{bits}"),
                    _ => write!(name, "{ty:?}"),
                };
            }
        }
    }

    /// `name`, with the type suffixes that `signature` calls for if the intrinsic is known.
    pub fn intrinsic_symbol(&self, name: &[u8], signature: Type) -> Vec<u8> {
        IntrinsicSignature::of(name).and_then(|known| known.symbol(self, signature)).unwrap_or_else(|| name.to_vec())
    }

    /// Finds or adds the declaration of an intrinsic, under its [`Context::intrinsic_symbol`].
    pub fn declare_intrinsic(&mut self, name: &[u8], signature: Type) -> Global {
        let name = &self.intrinsic_symbol(name, signature);
        self.global_named(name).unwrap_or_else(|| {
            let data = GlobalData::new(name, signature, GlobalKind::Function(FunctionHeader::default()));
            self.add_global(GlobalData { address_space: self.layout.program_address_space, ..data })
        })
    }
}
