//! `limpid explain divergence`, and what the optimizer leaves alone on a GPU.

mod sandbox;

use sandbox::Sandbox;

const KERNELS: &str = include_str!("../../../examples/reduce.cl");

fn compiled(source: &str, target: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::with_files(&[("k.cl", source)]);
    sandbox.succeed(&format!("clang-22 --target={target} -nogpulib -g {flags} -emit-llvm -c k.cl -o k.bc"));
    sandbox
}

fn summary(finding: &serde_json::Value) -> String {
    let (line, origin) = (&finding["place"]["line"], &finding["chain"][0]["place"]["line"]);
    format!("{} {line} from {origin}", finding["kind"].as_str().unwrap())
}

#[test]
fn findings_name_their_lines_and_their_source() {
    for target in ["amdgcn-amd-amdhsa", "nvptx64-nvidia-cuda"] {
        let json = compiled(KERNELS, target, "-O1").succeed("limpid explain divergence -format=json k.bc");
        let report: serde_json::Value = serde_json::from_str(&json).unwrap();
        let findings = |name: &str| -> Vec<String> {
            let functions = report["functions"].as_array().unwrap();
            let function = functions.iter().find(|function| function["name"] == name).unwrap();
            function["findings"].as_array().unwrap().iter().map(summary).collect()
        };
        assert_eq!(findings("sum_wrong"), ["barrier 8 from 4", "branch 7 from 4"], "{target}");
        assert_eq!(findings("search"), ["branch 17 from 16", "use-after-exit 20 from 16"], "{target}");
    }
}

#[test]
fn source_text_stays_text_in_the_page() {
    let source = KERNELS.replace("FENCE);", "FENCE); // </pre><script>");
    let sandbox = compiled(&source, "amdgcn-amd-amdhsa", "-O1");
    sandbox.succeed("limpid explain divergence k.bc -o k.html");
    let page = sandbox.read("k.html");
    assert!(page.contains("&lt;/pre&gt;&lt;script&gt;") && !page.contains("<script") && page.contains("<svg"));
}

#[test]
fn a_module_for_a_cpu_is_refused() {
    let sandbox = Sandbox::with_files(&[("k.ll", "target triple = \"x86_64-linux-gnu\"")]);
    assert!(sandbox.fail("limpid explain divergence k.ll").contains("k.ll: the target is 'x86_64-linux-gnu'"));
}

#[test]
fn the_optimizer_keeps_convergent_calls_apart_and_uses_in_their_cycles() {
    let module = "target triple = \"amdgcn-amd-amdhsa\"
        declare void @meet() convergent nounwind
        define void @arms(i1 %own) {
          br i1 %own, label %left, label %right
        left: call void @meet() br label %end
        right: call void @meet() br label %end
        end: ret void }
        define i32 @leave(i32 %own, i32 inreg %shared) {
        entry: br label %loop
        loop: %count = phi i32 [0, %entry], [%next, %loop]
          %scaled = xor i32 %count, %shared
          %next = add i32 %count, 1
          %more = icmp ult i32 %next, %own
          br i1 %more, label %loop, label %end
        end: ret i32 %scaled }";
    let sandbox = Sandbox::with_files(&[("k.ll", module)]);
    assert_eq!(sandbox.succeed("limpid opt -S -O2 k.ll").matches("call void @meet").count(), 2);
    let sunk = sandbox.succeed("limpid opt -S -passes=sink,licm k.ll");
    assert!(sunk.find("xor").unwrap() < sunk.find("br i1 %more").unwrap(), "{sunk}");
}

#[test]
fn hip_and_cuda_kernels_are_explained() {
    let kernel = |id: &str, group: &str| {
        format!(
            "extern \"C\" __attribute__((global)) void kernel(int *data, int count) {{\n\
             if ({group} == 0) __syncthreads();\n\
             int own = {id};\n\
             if (own < count) {{\n\
             __syncthreads();\n\
             data[own] = 1; }} }}\n"
        )
    };
    let hip = kernel("__builtin_amdgcn_workitem_id_x()", "__builtin_amdgcn_workgroup_id_x()");
    let cuda = kernel("__nvvm_read_ptx_sreg_tid_x()", "__nvvm_read_ptx_sreg_ctaid_x()");
    let sandbox =
        Sandbox::with_files(&[("k.hip", &hip.replace("__syncthreads", "__builtin_amdgcn_s_barrier")), ("k.cu", &cuda)]);
    for flags in ["--offload-arch=gfx900 k.hip", "--offload-arch=sm_70 --cuda-feature=+ptx60 k.cu"] {
        let json = sandbox.succeed(&format!(
            "clang-22 --cuda-device-only -nogpulib -nogpuinc -O1 -g -emit-llvm -c {flags} -o k.bc \
             && limpid explain divergence -format=json k.bc"
        ));
        let report: serde_json::Value = serde_json::from_str(&json).unwrap();
        let findings: Vec<_> = report["functions"][0]["findings"].as_array().unwrap().iter().map(summary).collect();
        assert_eq!(findings, ["barrier 5 from 3", "branch 4 from 3"], "{flags}");
    }
}

#[test]
fn retired_atomics_are_upgraded_as_by_llvm() {
    let module = "target triple = \"amdgcn-amd-amdhsa\"
        define float @f(ptr %flat, ptr addrspace(3) %shared, ptr addrspace(1) %global) {
          call i32 @llvm.amdgcn.atomic.inc.i32.p0(ptr %flat, i32 9, i32 2, i32 0, i1 true)
          call i32 @llvm.amdgcn.atomic.cond.sub.u32.p3(ptr addrspace(3) %shared, i32 1)
          %4 = call float @llvm.amdgcn.global.atomic.fadd.f32.p1.f32(ptr addrspace(1) %global, float 1.0)
          ret float %4 }
        declare i32 @llvm.amdgcn.atomic.inc.i32.p0(ptr, i32, i32, i32, i1)
        declare i32 @llvm.amdgcn.atomic.cond.sub.u32.p3(ptr addrspace(3), i32)
        declare float @llvm.amdgcn.global.atomic.fadd.f32.p1.f32(ptr addrspace(1), float)";
    let sandbox = Sandbox::with_files(&[("k.ll", module)]);
    let upgraded = |tool| sandbox.succeed(&format!("{tool} -S k.ll | opt-22 -S | grep -E 'atomic|^!'"));
    assert_eq!(upgraded("limpid opt"), upgraded("opt-22"));
    assert_eq!(sandbox.succeed("limpid opt -S k.ll").matches("atomicrmw").count(), 3);
}
