//! A pass of one's own: turns each multiplication by three into a shift and an addition.
//!
//! ```sh
//! cargo run --example custom_pass -- input.ll
//! ```

use std::io::Write;

use anyhow::{Context, Result};
use limpid::ir::{Editor, Flags, Op};
use limpid::{Input, Settings};

fn expand_triples(editor: &mut Editor<'_>) {
    let insts: Vec<_> = editor.blocks().flat_map(|block| editor.insts(block)).collect();
    for product in insts {
        let (Op::Mul, &[value, factor]) = (editor.op(product), editor.operands(product)) else { continue };
        if editor.cx.as_unsigned(factor) == Some(3) {
            // The editor gives new instructions the location of the old, and moves its uses and variables over.
            let ty = editor.ty(product);
            let double = editor.insert(product, Op::Shl, ty, Flags::empty(), &[value, editor.cx.int(ty, 1)]);
            let triple = editor.insert(product, Op::Add, ty, Flags::empty(), &[double.into(), value]);
            editor.replace(product, triple.into());
        }
    }
    editor.compact();
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("give a file of IR")?;
    let mut module = Input::read(path.as_ref())?.load(None)?;
    limpid::run_passes(&mut module, "sroa,simplify", &Settings::default())?;
    for function in module.bodies.iter_mut().flatten() {
        expand_triples(&mut Editor::new(&module.context, function));
    }
    limpid::verify(&module)?;
    Ok(std::io::stdout().write_all(&limpid::to_text(&module))?)
}
