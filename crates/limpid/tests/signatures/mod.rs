//! Generates a C caller and callee that check each other's idea of the calling convention.

use std::fmt::Write;

const SCALARS: [&str; 14] = [
    "signed char",
    "unsigned char",
    "short",
    "unsigned short",
    "int",
    "long",
    "__int128",
    "_Bool",
    "float",
    "double",
    "long double",
    "_Float16",
    "pair",
    "quad",
];
/// C widens the others when it passes them to a variadic function.
const VARIADIC_SCALARS: [&str; 6] = ["int", "long", "__int128", "double", "long double", "quad"];

const PRELUDE: &str = "#include <stdarg.h>\n#include <stdio.h>\n#include <stdlib.h>
typedef float pair __attribute__((vector_size(8)));\ntypedef int quad __attribute__((vector_size(16)));
#define CHECK(holds) if (!(holds)) printf(\"%s: %s\\n\", __func__, #holds), exit(1)\n";

/// A type's name, and the path and type of each scalar in it.
#[derive(Clone)]
struct Shape {
    name: String,
    leaves: Vec<(String, &'static str)>,
}

fn scalar(name: &'static str) -> Shape {
    let lanes = [("pair", 2), ("quad", 4)].into_iter().find(|vector| vector.0 == name).map(|vector| vector.1);
    let leaves = lanes.map_or_else(
        || vec![(String::new(), name)],
        |lanes| (0..lanes).map(|lane| (format!("[{lane}]"), "int")).collect(),
    );
    Shape { name: name.to_owned(), leaves }
}

/// Structures of one repeated type are common here, since conventions treat them specially.
fn shape(random: &mut fastrand::Rng, scalars: &[&'static str], header: &mut String) -> Shape {
    if random.bool() {
        return scalar(scalars[random.usize(..scalars.len())]);
    }
    let (name, repeated) =
        (format!("struct s{}", header.len()), random.bool().then(|| SCALARS[random.usize(6..SCALARS.len())]));
    let (mut members, mut leaves) = (String::new(), Vec::new());
    for index in 0..random.usize(1..6) {
        let member = scalar(repeated.unwrap_or_else(|| SCALARS[random.usize(..SCALARS.len())]));
        write!(members, "{} m{index}; ", member.name).unwrap();
        leaves.extend(member.leaves.into_iter().map(|(path, ty)| (format!(".m{index}{path}"), ty)));
    }
    writeln!(header, "{name} {{ {members}}};").unwrap();
    Shape { name, leaves }
}

/// Statements that give the variable `name` a value, and statements that check that it has it.
fn value(random: &mut fastrand::Rng, name: &str, shape: &Shape) -> (String, String) {
    let (mut set, mut check) = (format!("{} {name}; ", shape.name), String::new());
    for (path, ty) in &shape.leaves {
        let number = format!(
            "({ty})({})",
            if ty.contains("int128") {
                format!("(__int128){} << 70 | 5", random.u8(..))
            } else {
                random.i16(-999..999).to_string()
            }
        );
        write!(set, "{name}{path} = {number}; ").unwrap();
        write!(check, "CHECK({name}{path} == {number}); ").unwrap();
    }
    (set, check)
}

/// The sources of the caller, which has `main`, and of the callee.
pub fn generate(seed: u64, count: usize) -> (String, String) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut header, mut caller, mut callee, mut calls) =
        (PRELUDE.to_owned(), String::new(), String::new(), String::new());
    for function in 0..count {
        let (result, total) = (shape(&mut random, &SCALARS, &mut header), random.usize(1..16));
        let named = if random.u8(..4) == 0 { random.usize(1..=total) } else { total };
        let (mut params, mut sets, mut checks) = (Vec::new(), String::new(), String::new());
        for index in 0..total {
            let is_plain = index + 1 < named || named == total;
            let shape = shape(&mut random, if is_plain { &SCALARS } else { &VARIADIC_SCALARS }, &mut header);
            let (set, check) = value(&mut random, &format!("a{index}"), &shape);
            if index < named {
                params.push(format!("{} a{index}", shape.name));
            } else {
                if index == named {
                    params.push("...".to_owned());
                    write!(checks, "va_list rest; va_start(rest, a{}); ", named - 1).unwrap();
                }
                write!(checks, "{0} a{index} = va_arg(rest, {0}); ", shape.name).unwrap();
            }
            (sets, checks) = (sets + &set, checks + &check);
        }
        let (signature, (set, check)) =
            (format!("{} f{function}({})", result.name, params.join(", ")), value(&mut random, "result", &result));
        let args: Vec<String> = (0..total).map(|index| format!("a{index}")).collect();
        writeln!(header, "{signature};").unwrap();
        writeln!(callee, "{signature} {{ {checks} {set} return result; }}").unwrap();
        writeln!(
            caller,
            "void call{function}(void) {{ {sets} {} result = f{function}({}); {check} }}",
            result.name,
            args.join(", ")
        )
        .unwrap();
        write!(calls, "call{function}(); ").unwrap();
    }
    (format!("{header}{caller}int main(void) {{ {calls} puts(\"{count} calls agree\"); }}\n"), header + &callee)
}
