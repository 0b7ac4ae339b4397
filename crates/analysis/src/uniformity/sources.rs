//! Where divergence starts, and where it stops, on AMDGPU and NVPTX.

use limpid_ir::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    Divergent,
    AlwaysUniform,
    LikeOperands,
}

use Nature::*;

fn divergent_if(condition: bool) -> Nature {
    if condition { Divergent } else { LikeOperands }
}

/// Starts of the names of AMDGPU's intrinsics, without `llvm.amdgcn.`. The first match counts.
const AMDGPU_INTRINSICS: &[(Nature, &[&str])] = &[
    (
        AlwaysUniform,
        &[
            "readfirstlane",
            "readlane",
            "icmp",
            "fcmp",
            "ballot",
            "if.break",
            "workgroup.id.",
            "cluster.",
            "s.getpc",
            "s.getreg",
            "s.memtime",
            "s.memrealtime",
            "s.get.waveid.in.workgroup",
            "wave.reduce.",
        ],
    ),
    (
        Divergent,
        &[
            "workitem.id.",
            "mbcnt.",
            "interp.",
            "lds.direct.load",
            "lds.param.load",
            "ps.live",
            "live.mask",
            "if",
            "else",
            "loop",
            "dead",
            "writelane",
            "set.inactive",
            "inverse.ballot",
            "mov.dpp",
            "update.dpp",
            "permlane",
            "ds.swizzle",
            "ds.permute",
            "ds.bpermute",
            "ds.ordered.",
            "ds.append",
            "ds.consume",
            "ds.bvh.",
            "ds.read.tr",
            "ds.load.tr",
            "global.load.tr",
            "mfma.",
            "smfmac.",
            "wmma.",
            "swmmac.",
            "init.whole.wave",
        ],
    ),
];

/// Both targets number these two alike. A generic pointer may point into a thread's private memory.
const PRIVATE_SPACES: [u32; 2] = [0, 5];

/// Starts of the names of functions whose result is the same for a whole work group, given the same arguments.
const GROUP_QUERIES: &[&str] = &[
    "_Z12get_group_id",
    "_Z12get_work_dim",
    "_Z14get_local_size",
    "_Z14get_num_groups",
    "_Z15get_global_size",
    "_Z17get_global_offset",
    "_Z23get_enqueued_local_size",
    "_Z18get_sub_group_size",
    "_Z18get_num_sub_groups",
    "_Z3min",
    "_Z3max",
    "_Z3abs",
    "_Z5clamp",
    "__ockl_get_group_id",
    "__ockl_get_local_size",
    "__ockl_get_num_groups",
    "__ockl_get_global_size",
    "__ocml_",
    "__nv_",
    "llvm.nvvm.read.ptx.sreg.ctaid.",
    "llvm.nvvm.read.ptx.sreg.nctaid.",
    "llvm.nvvm.read.ptx.sreg.ntid.",
    "llvm.nvvm.read.ptx.sreg.warpsize",
];

/// Clang makes an OpenCL kernel a stub that calls a function with this before its name.
pub const KERNEL_BODY: &str = "__clang_ocl_kern_imp_";

pub fn is_gpu(cx: &Context) -> bool {
    cx.triple.starts_with("amdgcn") || cx.triple.starts_with("nvptx")
}

pub struct Gpu<'a> {
    knows_libraries: bool,
    cx: &'a Context,
    function: &'a Function,
    is_amd: bool,
    /// The size of the work group in x, y and z, if the function requires one.
    group_size: Option<[u64; 3]>,
}

impl<'a> Gpu<'a> {
    /// `None` unless several threads can run the function together.
    pub fn of(cx: &'a Context, function: &'a Function) -> Option<Gpu<'a>> {
        let is_amd = is_gpu(cx).then(|| cx.triple.starts_with("amdgcn"))?;
        let required = cx.global(function.global()).attachment(cx.md_kind(b"reqd_work_group_size"));
        let sizes = required
            .and_then(|md| cx.node(md)?.operands().map(|size| cx.md_unsigned(size?)).collect::<Option<Vec<_>>>());
        let gpu = Gpu {
            knows_libraries: false,
            cx,
            function,
            is_amd,
            group_size: sizes.and_then(|sizes| sizes.try_into().ok()),
        };
        let is_single_thread = gpu.group_size == Some([1; 3]) || gpu.attribute("amdgpu-flat-work-group-size") == b"1,1";
        (!is_amd || !is_single_thread).then_some(gpu)
    }

    pub fn knowing_libraries(self) -> Self {
        Gpu { knows_libraries: true, ..self }
    }

    fn is_library_call(&self, call: Inst) -> bool {
        let Some(callee) = self.function.operand(call, 0).as_global().filter(|_| self.knows_libraries) else {
            return false;
        };
        let name = &self.cx.global(callee).name;
        let is_portable = name.starts_with(b"llvm.") && !name.starts_with(b"llvm.nvvm.") && !self.is_amd;
        is_portable || GROUP_QUERIES.iter().any(|start| name.starts_with(start.as_bytes()))
    }

    fn attribute(&self, key: &str) -> &'a [u8] {
        self.cx.function_attrs(self.function.global()).function.string(key).unwrap_or_default()
    }

    pub fn nature(&self, inst: Inst) -> Nature {
        let (cx, function) = (self.cx, self.function);
        match function.op(inst) {
            Op::Param => divergent_if(!self.is_shared_parameter(inst.index())),
            Op::Load(access) => {
                let space = function.type_of(cx, function.operand(inst, 0)).address_space();
                divergent_if(
                    space.is_some_and(|space| PRIVATE_SPACES.contains(&space)) || (!self.is_amd && access.is_atomic()),
                )
            }
            // Threads take turns, so each sees what another left.
            Op::AtomicRmw(..) | Op::CmpXchg(..) => Divergent,
            Op::Store(access) | Op::Fence(access) => divergent_if(!self.is_amd && access.is_atomic()),
            Op::Call(..) if self.is_library_call(inst) => LikeOperands,
            Op::Call(_, site) | Op::Invoke(site) => self.call(inst, site),
            Op::ExtractValue if self.is_amd && self.is_scalar_member(inst) => AlwaysUniform,
            Op::LShr | Op::AShr | Op::And if self.is_amd && self.is_wave_number(inst) => AlwaysUniform,
            _ => LikeOperands,
        }
    }

    /// A kernel's parameters are the same for all threads, and so are AMDGPU's scalar registers.
    fn is_shared_parameter(&self, index: usize) -> bool {
        let global = self.function.global();
        let attrs = self.cx.function_attrs(global).param(index);
        match self.cx.global(global).as_function().map_or(0, |header| header.conv.0) {
            _ if self.knows_libraries && self.cx.global(global).name.starts_with(KERNEL_BODY.as_bytes()) => true,
            // ptx_kernel
            71 => !self.is_amd,
            _ if !self.is_amd => self.is_annotated_kernel(),
            // spir_kernel, amdgpu_kernel
            76 | 91 => true,
            // The shaders.
            87..=90 | 93 | 95 | 96 | 100 | 104 | 105 => attrs.has(AttrKind::InReg) || attrs.has(AttrKind::ByVal),
            _ => attrs.has(AttrKind::InReg),
        }
    }

    /// How NVPTX kernels were marked before they had a calling convention.
    fn is_annotated_kernel(&self) -> bool {
        let cx = self.cx;
        cx.named_metadata("nvvm.annotations").iter().filter_map(|&md| cx.node(md)).any(|node| {
            node.operand(0).and_then(|md| cx.md_constant(md)) == Some(self.function.global().into())
                && node.operands().flatten().any(|md| cx.md_string(md) == Some(b"kernel"))
        })
    }

    /// The name of the intrinsic that `value` calls, without `llvm.`.
    fn intrinsic_name(&self, value: Value) -> Option<&'a str> {
        let call = value.as_inst().filter(|&inst| self.function.op(inst).call_site().is_some())?;
        str::from_utf8(self.cx.global(self.function.operand(call, 0).as_global()?).name.strip_prefix(b"llvm.")?).ok()
    }

    fn call(&self, inst: Inst, site: CallSite) -> Nature {
        let cx = self.cx;
        let callee = self.function.operand(inst, 0).as_global().map(|callee| cx.function_attrs(callee));
        let mut lists = callee.into_iter().chain([cx.attrs(cx.call_site(site).attrs)]);
        let nature = match (self.intrinsic_name(inst.into()), self.assembly_outputs(inst)) {
            _ if !self.is_amd => Divergent,
            (Some(name), _) => self.amd_intrinsic(inst, name),
            (_, Some(outputs)) if outputs.len() <= 1 && !outputs.contains(&false) => AlwaysUniform,
            _ => Divergent,
        };
        if nature == Divergent && lists.any(|list| list.function.has(AttrKind::NoDivergenceSource)) {
            LikeOperands
        } else {
            nature
        }
    }

    fn amd_intrinsic(&self, inst: Inst, name: &str) -> Nature {
        let Some(name) = name.strip_prefix("amdgcn.") else {
            return divergent_if(name.starts_with("read_register") && self.reads_vector_register(inst));
        };
        if let (Some([x, y, z]), Some(axis @ ("y" | "z"))) = (self.group_size, name.strip_prefix("workitem.id.")) {
            let is_flat = if axis == "y" { y == 1 } else { z == 1 };
            return divergent_if(!is_flat && !self.fills_waves(x));
        }
        let listed = AMDGPU_INTRINSICS.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start)));
        listed.map_or(divergent_if(name.contains("atomic.") && !name.contains("atomic.buffer.load")), |entry| entry.0)
    }

    fn reads_vector_register(&self, inst: Inst) -> bool {
        let cx = self.cx;
        let name = match self.function.operands(inst).get(1).and_then(|&register| cx.constant(register)) {
            Some(Constant::Metadata(md)) => cx.node(md).and_then(|node| cx.md_string(node.operand(0)?)),
            _ => None,
        };
        // As an i1, any register is a mask with one bit for each thread.
        self.function.ty(inst) == Type::I1
            || name.is_some_and(|name| matches!(name, [b'v' | b'a', ..]) && !name.starts_with(b"vcc"))
    }

    /// For each result of a call of inline assembly, whether it is in a scalar register.
    fn assembly_outputs(&self, call: Inst) -> Option<Vec<bool>> {
        self.function.op(call).call_site()?;
        let Constant::InlineAsm(asm) = self.cx.constant(self.function.operand(call, 0))? else { return None };
        let outputs =
            asm.constraints.split(|&byte| byte == b',').filter_map(|constraint| constraint.strip_prefix(b"="));
        let register = |output: &[u8]| output.iter().copied().find(u8::is_ascii_alphabetic);
        Some(outputs.map(|output| matches!(register(output), Some(b's' | b'r'))).collect())
    }

    /// Whether `extract` takes the saved mask of a control-flow intrinsic, or a scalar result of assembly.
    fn is_scalar_member(&self, extract: Inst) -> bool {
        let &[whole, index] = self.function.operands(extract) else { return false };
        let index = self.cx.as_unsigned(index).unwrap_or(0) as usize;
        match self.intrinsic_name(whole) {
            Some(name) => {
                index == 1 && matches!(name.split('.').take(2).collect::<Vec<_>>()[..], ["amdgcn", "if" | "else"])
            }
            None => whole
                .as_inst()
                .and_then(|call| self.assembly_outputs(call))
                .is_some_and(|outputs| outputs.get(index) == Some(&true)),
        }
    }

    /// Whether no wave spans two rows of `width` threads. Waves have 32 or 64 threads; assuming 64 is safe for both.
    fn fills_waves(&self, width: u64) -> bool {
        width.is_power_of_two() && width >= 64
    }

    /// Whether `inst` drops from the thread's x index all the bits that differ within a wave.
    fn is_wave_number(&self, inst: Inst) -> bool {
        let (&[index, amount], Some([x, y, z])) = (self.function.operands(inst), self.group_size) else { return false };
        let dropped = self.cx.as_unsigned(amount).map(|amount| match self.function.op(inst) {
            Op::And => amount.trailing_zeros().into(),
            _ => amount,
        });
        self.intrinsic_name(index) == Some("amdgcn.workitem.id.x")
            && dropped >= Some(6)
            && (self.fills_waves(x) || y * z == 1)
    }
}
