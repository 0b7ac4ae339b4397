//! Which triples limpid compiles for, and the data layout that they imply.

use anyhow::{Result, ensure};
use limpid_ir::{Context, DataLayout};

pub const DEFAULT_TRIPLE: &str = "x86_64-unknown-linux-gnu";
const X86_64_LAYOUT: &str = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128";

/// x86-64 with ELF objects and 64-bit pointers.
fn is_supported(triple: &str) -> bool {
    const OTHER_FORMATS: [&str; 10] =
        ["apple", "darwin", "macos", "windows", "win32", "mingw", "cygwin", "uefi", "macho", "coff"];
    let mut parts = triple.split('-');
    matches!(parts.next(), Some("x86_64" | "amd64"))
        && !parts.any(|part| part.ends_with("x32") || OTHER_FORMATS.iter().any(|other| part.starts_with(other)))
}

pub fn layout_for(triple: &str) -> Option<DataLayout> {
    DataLayout::parse(X86_64_LAYOUT).ok().filter(|_| is_supported(triple))
}

pub fn check(triple: &str) -> Result<()> {
    ensure!(
        is_supported(triple),
        "cannot compile for '{triple}': limpid targets x86-64 with ELF, as in {DEFAULT_TRIPLE}"
    );
    Ok(())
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
        for triple in ["x86_64", "x86_64-pc-linux-gnu", "x86_64-unknown-linux-musl", "amd64-unknown-freebsd"] {
            assert!(is_supported(triple), "{triple}");
        }
        for triple in ["", "i686-pc-linux-gnu", "x86_64-pc-linux-gnux32", "x86_64-apple-macosx14", "x86_64-w64-mingw32"]
        {
            assert!(!is_supported(triple), "{triple}");
        }
    }
}
