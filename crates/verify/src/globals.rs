//! Variables, aliases and function headers.

use limpid_ir::*;

use crate::constants::COMPILER_ARRAYS;
use crate::{Check, Place, Verifier, at, ensure};

const X86_INTERRUPT: CallConv = CallConv(83);

/// Whether only a GPU's driver or hardware can start a function with this convention.
pub fn is_entry_point(conv: CallConv) -> bool {
    // spir_kernel, then AMDGPU's shaders, kernels and chains.
    matches!(conv.0, 76 | 87..=91 | 93 | 95 | 96 | 104 | 105)
}

impl Verifier<'_> {
    pub(crate) fn global(&mut self, global: Global, data: &GlobalData) -> Check {
        self.linkage(data)?;
        self.global_attachments(data)?;
        match &data.kind {
            GlobalKind::Variable(variable) => self.variable(data, variable),
            GlobalKind::Function(header) => self.function_header(data, header),
            &GlobalKind::Alias(target) => self.alias(global, data, target),
            &GlobalKind::IFunc(resolver) => {
                self.constant(resolver)?;
                require!(data.linkage != Linkage::AvailableExternally, "an ifunc cannot be available_externally");
                let resolver = self.function_behind(resolver).map(|resolver| self.cx.global(resolver));
                let resolver = resolver.filter(|resolver| is_emitted(resolver));
                let signature = resolver.and_then(|resolver| self.cx.as_function_type(resolver.value_type));
                ensure(
                    signature.is_some_and(|signature| signature.result.is_pointer()),
                    "a resolver must be a defined function that returns a pointer",
                )
            }
            GlobalKind::Removed => Ok(()),
        }
    }

    fn linkage(&self, data: &GlobalData) -> Check {
        let is_allowed = match data.linkage {
            Linkage::External => true,
            Linkage::ExternWeak => data.is_declaration(),
            _ if data.is_declaration() => false,
            Linkage::Common => data.as_variable().is_some(),
            Linkage::Appending => {
                data.as_variable().is_some()
                    && matches!(self.cx.compound(data.value_type), Some(Compound::Array { .. }))
            }
            _ => true,
        };
        let role = if data.is_declaration() { "a declaration" } else { "this definition" };
        require!(is_allowed, "{role} cannot have {} linkage", data.linkage.name());
        require!(data.comdat.is_none() || is_emitted(data), "a declaration cannot be in a comdat");
        if let Some(comdat) =
            data.comdat.filter(|_| self.cx.triple.contains("windows") || self.cx.triple.contains("win32"))
        {
            let is_key = self.cx.comdats[comdat].name == data.name;
            require!(
                !is_key || data.linkage != Linkage::Private,
                "in COFF, the symbol that names a comdat cannot be private"
            );
        }
        match data.dll_storage {
            Some(DllStorage::Export) => {
                ensure(data.visibility != Visibility::Hidden, "a dllexport symbol cannot be hidden")
            }
            Some(DllStorage::Import) => ensure(
                !data.is_dso_local() && !is_emitted(data),
                "a dllimport symbol is defined elsewhere, and is not local",
            ),
            None => Ok(()),
        }
    }

    fn variable(&mut self, data: &GlobalData, variable: &Variable) -> Check {
        let cx = self.cx;
        let mut barred = TypeContents::SCALABLE | TypeContents::NOT_FOR_GLOBALS;
        if let Some(initializer) = variable.initializer {
            require!(
                initializer.is_constant() && cx.constant_type(initializer) == data.value_type,
                "the initializer must have the variable's type"
            );
            self.constant(initializer)?;
            barred |= TypeContents::UNSIZED;
        }
        require!(
            !cx.type_contents(data.value_type).intersects(barred),
            "this variable cannot have type {}",
            self.show(data.value_type)
        );
        if data.linkage == Linkage::Common {
            let fits = variable.initializer.is_some_and(|value| cx.is_zero(value))
                && !variable.constant
                && data.comdat.is_none();
            require!(fits, "a common variable is zero, not constant, and in no comdat");
        }
        if COMPILER_ARRAYS.contains(&&*data.name) {
            require!(
                data.is_declaration() || data.linkage == Linkage::Appending,
                "this array must have appending linkage"
            );
            if let Some(&Compound::Array { element, length }) = cx.compound(data.value_type) {
                return self.compiler_array(&data.name, element, variable.initializer.filter(|_| length > 0));
            }
        }
        Ok(())
    }

    fn compiler_array(&self, name: &[u8], element: Type, members: Option<Value>) -> Check {
        let cx = self.cx;
        if !name.ends_with(b"used") {
            let function_pointer = Type::pointer(cx.layout.program_address_space);
            let fields = cx.as_struct(element).map(|entry| &*entry.fields);
            let fits = matches!(fields, Some(&[Type::I32, function, data]) if function == function_pointer && data.is_pointer());
            return ensure(fits, "each entry must be { i32, ptr, ptr }: a priority, a function and a key");
        }
        let is_named_global =
            |&member: &Value| self.base_global(member).is_some_and(|global| !cx.global(global).name.is_empty());
        let fits = members.is_none_or(|members| {
            matches!(cx.constant(members), Some(Constant::Aggregate(members)) if members.iter().all(is_named_global))
        });
        ensure(element.is_pointer() && fits, "this must be an array of pointers to named globals")
    }

    /// The global that `value` is, after any casts and offsets.
    pub(crate) fn base_global(&self, mut value: Value) -> Option<Global> {
        while let Some(Constant::Expr(expr)) = self.cx.constant(value) {
            value = *expr.operands.first()?;
        }
        value.as_global()
    }

    /// The function that `value` is, after casts between pointers and after aliases.
    fn function_behind(&self, value: Value) -> Option<Global> {
        let step = |&value: &Value| match self.cx.constant(value)? {
            Constant::Expr(expr) if matches!(expr.op, Op::BitCast | Op::AddrSpaceCast) => {
                expr.operands.first().copied()
            }
            Constant::Global(global) => match self.cx.global(global).kind {
                GlobalKind::Alias(target) => Some(target),
                _ => None,
            },
            _ => None,
        };
        // Aliases may still turn out to form a cycle.
        let last = std::iter::successors(Some(value), step).take(self.cx.global_count() + NESTING_LIMIT).last()?;
        last.as_global().filter(|&global| self.cx.global(global).as_function().is_some())
    }

    fn alias(&mut self, global: Global, data: &GlobalData, target: Value) -> Check {
        let cx = self.cx;
        let is_address = matches!(cx.constant(target), Some(Constant::Global(_) | Constant::Expr(_)));
        require!(
            is_address && cx.constant_type(target) == cx.constant_type(global.into()),
            "an alias needs the address of a global"
        );
        self.constant(target)?;
        let Some(base) = self.base_global(target).map(|base| cx.global(base)) else { return Ok(()) };
        if data.linkage == Linkage::AvailableExternally {
            return ensure(base.linkage == data.linkage, "an available_externally alias needs such a target");
        }
        require!(is_emitted(base), "an alias must point to a definition");
        let is_replaceable = matches!(base.kind, GlobalKind::Alias(_)) && base.linkage.is_interposable();
        ensure(!is_replaceable, "an alias cannot point to an alias that the linker may replace")
    }

    pub(crate) fn alias_cycles(&self) -> Check {
        let target = |global: Global| match self.cx.global(global).kind {
            GlobalKind::Alias(target) => self.base_global(target),
            _ => None,
        };
        // The alias whose chain first came by each global.
        let mut reached_from = vec![None; self.cx.global_count()];
        for (start, _) in self.cx.globals() {
            for global in std::iter::successors(Some(start), |&global| target(global)) {
                if let Some(earlier) = reached_from[global.index()] {
                    at(Place::Global(start), ensure(earlier != start, "these aliases form a cycle"))?;
                    break;
                }
                reached_from[global.index()] = Some(start);
            }
        }
        Ok(())
    }

    fn function_header(&mut self, data: &GlobalData, header: &FunctionHeader) -> Check {
        let Some(signature) = self.cx.as_function_type(data.value_type) else {
            fail!("a function needs a function type")
        };
        let attrs = self.cx.attrs(header.attrs);
        if header.intrinsic == Intrinsic::None {
            self.ordinary_signature(signature.result, &signature.params, attrs)?;
        } else {
            require!(!header.defined, "an intrinsic cannot be defined");
        }
        self.attribute_list(attrs, signature, &signature.params)?;
        require!(!attrs.function.has(AttrKind::Builtin), "only a call can be 'builtin'");
        require!(
            !attrs.params.iter().any(|set| set.has(AttrKind::ElementType)),
            "only an argument has an 'elementtype'"
        );
        let may_move = data.unnamed_addr == Some(UnnamedAddr::Global);
        require!(may_move || !attrs.function.has(AttrKind::JumpTable), "'jumptable' needs 'unnamed_addr'");
        let returns_twice_over =
            attrs.params.iter().any(|set| set.has(AttrKind::StructRet)) && signature.result != Type::VOID;
        require!(!returns_twice_over, "a function with an sret parameter must return void");
        require!(header.defined || header.personality.is_none(), "a declaration has no personality");
        for constant in [header.prefix, header.prologue, header.personality].into_iter().flatten() {
            self.constant(constant)?;
        }
        self.calling_convention(header.conv, signature, attrs)
    }

    fn calling_convention(&self, conv: CallConv, signature: &FunctionType, attrs: &AttrList) -> Check {
        // Kernels and chains have no caller to return to.
        require!(
            !matches!(conv.0, 76 | 91 | 104 | 105) || signature.result == Type::VOID,
            "a function with this calling convention returns void"
        );
        // fastcc, coldcc, PTX's two, Intel's OpenCL built-ins, and the GPU kernels and shaders.
        let has_fixed_arguments = matches!(conv.0, 8 | 9 | 71 | 72 | 76 | 77 | 87..=91 | 93 | 104 | 105);
        require!(
            !has_fixed_arguments || !signature.variadic,
            "a function with this calling convention cannot be variadic"
        );
        let has_frame = signature.params.is_empty() || attrs.param(0).has(AttrKind::ByVal);
        ensure(conv != X86_INTERRUPT || has_frame, "an interrupt handler's first parameter must be byval")
    }
}

/// Whether the object file defines the symbol.
fn is_emitted(data: &GlobalData) -> bool {
    !data.is_declaration() && data.linkage != Linkage::AvailableExternally
}
