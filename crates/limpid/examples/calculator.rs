//! The front end of a tiny language, with debug info. Each line is `name = expression`, in postfix notation, and the
//! program prints each value.
//!
//! ```sh
//! printf 'width = 6\narea = width 7 *\n' > area.calc
//! cargo run --example calculator -- area.calc area.o && cc area.o -o area && gdb ./area
//! ```

use std::collections::HashMap;

use anyhow::{Context as _, Result, bail, ensure};
use limpid::ir::*;
use limpid::{Level, Settings};

fn declare(cx: &mut Context, name: &str, signature: Type) -> Global {
    cx.add_global(GlobalData::new(name.as_bytes(), signature, GlobalKind::Function(FunctionHeader::default())))
}

fn add_string(cx: &mut Context, text: &str) -> Value {
    let ty = cx.array_type(Type::I8, text.len() as u64 + 1);
    let initializer = Some(cx.data(ty, &[text.as_bytes(), &[0]].concat()));
    let data =
        GlobalData::new(b"", ty, GlobalKind::Variable(Variable { initializer, constant: true, ..Variable::default() }));
    cx.add_global(GlobalData { linkage: Linkage::Private, ..data }).into()
}

fn translate(path: &str, source: &str) -> Result<Module> {
    let mut module = Module::default();
    limpid::set_target(&mut module, None)?;
    let cx = &mut module.context;
    let debug = DebugBuilder::new(cx, path.as_bytes(), b".", "calculator");
    let (print_type, main_type) =
        (cx.function_type(Type::I32, &[Type::PTR], true), cx.function_type(Type::I32, &[], false));
    let (print, main) = (declare(cx, "printf", print_type), declare(cx, "main", main_type));
    let (format, number) = (add_string(cx, "%ld\n"), debug.integer_type(cx, "number", 64, true));
    let scope = debug.function(cx, main, 1, &[None]);

    let (mut builder, mut names) = (FunctionBuilder::new(main, &[]), HashMap::new());
    let entry = builder.new_block();
    builder.start_block(entry);
    for (text, line) in source.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty()) {
        let (name, expression) = text.split_once('=').with_context(|| format!("{path}:{line}: expected '='"))?;
        let (loc, mut stack) = (builder.add_location(Location::new(line, 1, scope, None)), Vec::new());
        for word in expression.split_whitespace() {
            let operation = [("+", Op::Add), ("-", Op::Sub), ("*", Op::Mul)].into_iter().find(|entry| entry.0 == word);
            let value = match (operation, word.parse(), names.get(word)) {
                (Some((_, op)), ..) if stack.len() >= 2 => {
                    let inst = builder.append(op, Type::I64, Flags::empty(), &stack.split_off(stack.len() - 2));
                    builder.set_loc(inst, Some(loc));
                    inst.into()
                }
                (_, Ok(constant), _) => cx.signed_int(Type::I64, constant),
                (.., Some(&value)) => value,
                _ => bail!("{path}:{line}: '{word}' means nothing here"),
            };
            stack.push(value);
        }
        ensure!(stack.len() == 1, "{path}:{line}: the expression must leave one value");
        names.insert(name.trim(), stack[0]);
        let variable = debug.variable(cx, scope, name.trim(), line, number, 0);
        builder.add_record(None, DebugRecord::assigning(cx, variable, stack[0], loc));
        let op = cx.call_op(print.into(), cx.intern_call_site(CallSiteData::plain(print_type)));
        let call = builder.append(op, Type::I32, Flags::empty(), &[print.into(), format, stack[0]]);
        builder.set_loc(call, Some(loc));
    }
    builder.append(Op::Ret, Type::VOID, Flags::empty(), &[cx.int(Type::I32, 0)]);
    module.set_body(main, Some(builder.finish()?));
    Ok(module)
}

fn main() -> Result<()> {
    let [_, source, object] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("give a source file and an object")
    };
    let module = translate(source, &std::fs::read_to_string(source)?)?;
    limpid::verify(&module)?;
    Ok(std::fs::write(object, limpid::compile(module, &Settings::new(Level::Og))?)?)
}
