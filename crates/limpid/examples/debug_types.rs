//! Describes two Fortran types that refer to each other, and compiles data of those types for a debugger to show.
//!
//! ```sh
//! cargo run --example debug_types -- tree.o && cc tree.o -o tree
//! gdb -batch -ex 'set language fortran' -ex 'print root' -ex 'print root%first%owner%name' tree
//! ```
//!
//! With a number instead of a file name, it describes that many mutually recursive types and prints how long it took.

use limpid::debug_types::{Component, Dimension, TypeBuilder, TypeId};
use limpid::ir::{Context, Field, Md, Metadata, NodeKind};
use limpid::{Input, Settings};

/// The data of `root`, and a variable that lacks only its type. `weights` is allocated with the bounds -1:1.
const PROGRAM: &str = r#"
@weights = global [3 x double] [double 0.5, double 1.5, double 2.5]
@leaf = global { ptr, [2 x i32], { i32, double } } { ptr @root, [2 x i32] [i32 7, i32 8], { i32, double } { i32 1, double 2.0 } }
@root = global { [4 x i8], ptr, ptr, [5 x i64] }
  { [4 x i8] c"oak ", ptr @leaf, ptr @weights, [5 x i64] [i64 8, i64 0, i64 -1, i64 3, i64 8] }, !dbg !0

define i32 @main() { ret i32 0 }

!llvm.dbg.cu = !{!2}
!llvm.module.flags = !{!4}
!0 = !DIGlobalVariableExpression(var: !1, expr: !DIExpression())
!1 = distinct !DIGlobalVariable(name: "root", scope: !2, file: !3, line: 11, type: !5, isDefinition: true)
!2 = distinct !DICompileUnit(language: DW_LANG_Fortran95, file: !3, emissionKind: FullDebug, globals: !{!0})
!3 = !DIFile(filename: "tree.f90", directory: ".")
!4 = !{i32 2, !"Debug Info Version", i32 3}
!5 = !DIBasicType(tag: DW_TAG_unspecified_type, name: "unknown")
"#;

/// ```fortran
/// type tree
///   character(4) :: name
///   type(leaf), pointer :: first
///   real(8), allocatable :: weights(:)
/// end type
/// type leaf
///   type(tree), pointer :: owner
///   integer :: counts(0:1)
/// end type
/// ```
/// A leaf also has a tuple, such as a compiler makes for itself.
fn describe_tree(builder: &mut TypeBuilder) -> TypeId {
    let (tree, leaf) = (builder.declare("tree", 1), builder.declare("leaf", 6));
    let (integer, real) = (builder.integer(4), builder.real(8));
    let components = [
        Component::new("name", builder.character(4)),
        Component::new("first", builder.pointer(leaf)),
        Component::new("weights", builder.allocatable(real, 1)),
    ];
    builder.define(tree, components);
    let components = [
        Component::new("owner", builder.pointer(tree)),
        Component::new("counts", builder.array(integer, &[Dimension { lower_bound: 0, extent: 2 }])),
        Component::new("saved", builder.tuple(&[integer, real])).at(16).aligned(8),
    ];
    builder.define(leaf, components);
    tree
}

/// `count` types, each of which points at three others.
pub fn describe_graph(builder: &mut TypeBuilder, count: usize) -> TypeId {
    let types: Vec<TypeId> = (0..count).map(|index| builder.declare(format!("t{index}"), 1)).collect();
    for (index, &ty) in types.iter().enumerate() {
        let targets = [("next", index + 1), ("far", index * 7 + 3), ("back", index / 2)];
        let components = targets.map(|(name, target)| Component::new(name, builder.pointer(types[target % count])));
        builder.define(ty, components);
    }
    types[0]
}

/// An object in which `root` has the type that `describe` returns.
pub fn compile(describe: impl FnOnce(&mut TypeBuilder) -> TypeId) -> anyhow::Result<Vec<u8>> {
    let mut module = Input::from_bytes("tree.ll", PROGRAM.into()).load_for_target(None)?;
    let cx = &mut module.context;
    let find = |cx: &Context, kind| cx.all_metadata().find(|&md| cx.node(md).is_some_and(|node| node.kind == kind));
    let (file, unit, variable) =
        (find(cx, NodeKind::File), find(cx, NodeKind::CompileUnit), find(cx, NodeKind::GlobalVariable));

    let mut builder = TypeBuilder::default();
    let root = describe(&mut builder);
    let types = builder.finish(cx, file, unit)?;
    if let Some(Metadata::Node(variable)) = variable.map(|variable| cx.metadata_mut(variable)) {
        variable.set(Field::Type, Md::pack(Some(types.metadata(root))));
    }
    limpid::compile(module, &Settings::default())
}

pub fn tree_object() -> anyhow::Result<Vec<u8>> {
    compile(describe_tree)
}

fn main() -> anyhow::Result<()> {
    let argument = std::env::args().nth(1).unwrap_or_else(|| "tree.o".into());
    let Ok(count @ 1..) = argument.parse() else { return Ok(std::fs::write(argument, tree_object()?)?) };
    let (start, mut builder) = (std::time::Instant::now(), TypeBuilder::default());
    describe_graph(&mut builder, count);
    let mut cx = Context::default();
    builder.finish(&mut cx, None, None)?;
    println!("{count} types, {} nodes, {:.3} s", cx.metadata_count(), start.elapsed().as_secs_f64());
    Ok(())
}
