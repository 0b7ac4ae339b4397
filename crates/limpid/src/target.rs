//! Which triples limpid compiles for, and the data layout that they imply.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use limpid_codegen::{Options as CodeOptions, Processor, Target};
use limpid_ir::{Context, DataLayout};

/// For a module that names no target.
pub const DEFAULT_TRIPLE: &str =
    if cfg!(target_arch = "aarch64") { "aarch64-unknown-linux-gnu" } else { "x86_64-unknown-linux-gnu" };
const X86_64_LAYOUT: &str = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128";
const AARCH64_LAYOUT: &str =
    "e-m:e-p270:32:32-p271:32:32-p272:64:64-i8:8:32-i16:16:32-i64:64-i128:128-n32:64-S128-Fn32";

/// The back end and data layout for a triple with ELF objects and 64-bit pointers.
fn find(triple: &str) -> Option<(&'static dyn Target, &'static str)> {
    const OTHER_FORMATS: [&str; 10] =
        ["apple", "darwin", "macos", "windows", "win32", "mingw", "cygwin", "uefi", "macho", "coff"];
    let mut parts = triple.split('-');
    let found: (&dyn Target, _) = match parts.next()? {
        "x86_64" | "amd64" => (&limpid_x86::X86, X86_64_LAYOUT),
        "aarch64" | "arm64" => (&limpid_aarch64::AArch64, AARCH64_LAYOUT),
        _ => return None,
    };
    let is_other = |part: &str| part.ends_with("32") || OTHER_FORMATS.iter().any(|other| part.starts_with(other));
    (!parts.any(is_other)).then_some(found)
}

pub fn layout_for(triple: &str) -> Option<DataLayout> {
    DataLayout::parse(find(triple)?.1).ok()
}

pub fn back_end(triple: &str) -> Result<&'static dyn Target> {
    let refusal =
        || format!("cannot compile for '{triple}': limpid targets x86-64 and AArch64 with ELF, as in {DEFAULT_TRIPLE}");
    Ok(find(triple).with_context(refusal)?.0)
}

/// Tells the optimizer about the processors that code generation with `options` will assume.
pub fn processors(options: CodeOptions) -> limpid_opt::Processors {
    Arc::new(move |triple, attrs| find(triple).map_or(Processor::SCALAR, |found| found.0.processor(attrs, &options)))
}

/// Gives a module that states no layout the one of its triple.
pub fn infer_layout(cx: &mut Context) {
    if let Some(layout) = layout_for(&cx.triple).filter(|_| cx.layout.text().is_empty()) {
        cx.set_layout(layout);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_elf_with_wide_pointers_is_supported() {
        for triple in
            ["x86_64", "x86_64-pc-linux-gnu", "x86_64-unknown-linux-musl", "amd64-unknown-freebsd", "aarch64-linux-gnu"]
        {
            assert!(find(triple).is_some(), "{triple}");
        }
        for triple in ["", "i686-pc-linux-gnu", "x86_64-pc-linux-gnux32", "x86_64-apple-macosx14", "x86_64-w64-mingw32"]
        {
            assert!(find(triple).is_none(), "{triple}");
        }
    }
}
