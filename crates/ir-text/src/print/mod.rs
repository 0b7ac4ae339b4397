//! Writes IR as text. It accepts modules that do not verify, so that it can show what is wrong with them.

/// Writes each piece in turn.
macro_rules! put {
    ($printer:expr, $($piece:expr),+ $(,)?) => {{
        $({ let piece = $piece; $crate::print::Piece::write(piece, $printer); })+
    }};
}

mod attributes;
mod globals;
mod instructions;
mod metadata;
mod values;

use std::hash::Hash;

use limpid_ir::*;
use rustc_hash::FxHashMap;

use crate::spellings::is_name_byte;
use values::LocalNames;

pub fn print(module: &Module) -> Vec<u8> {
    let mut printer = Printer::new(&module.context, &module.bodies);
    printer.module();
    printer.out
}

/// The numbers that a module's text gives to its metadata nodes.
pub struct NodeNumbers(Vec<Option<u32>>);

impl NodeNumbers {
    pub fn get(&self, md: Md) -> Option<u32> {
        *self.0.get(md.index())?
    }
}

/// For a document that refers to the module's metadata from outside it.
pub fn print_with_node_numbers(module: &Module) -> (Vec<u8>, NodeNumbers) {
    let mut printer = Printer::new(&module.context, &module.bodies);
    printer.module();
    (printer.out, NodeNumbers(printer.node_numbers))
}

pub fn print_expression(cx: &Context, words: &[u64]) -> String {
    Printer::new(cx, &[]).fragment(|printer| put!(printer, cx.intern_expression(words)))
}

/// One definition, without the types, attribute groups and metadata that it refers to.
pub fn print_function(cx: &Context, function: &Function) -> String {
    Printer::new(cx, &[]).fragment(|printer| printer.function(function.global(), Some(function)))
}

pub fn print_instruction(cx: &Context, function: &Function, inst: Inst) -> String {
    FunctionText::new(cx, function).instruction(inst)
}

/// A value as an instruction's operand names it, without its type.
pub fn print_operand(cx: &Context, function: Option<&Function>, value: Value) -> String {
    match function {
        Some(function) => FunctionText::new(cx, function).operand(value),
        None => Printer::new(cx, &[]).fragment(|printer| put!(printer, value)),
    }
}

pub fn print_type(cx: &Context, ty: Type) -> String {
    Printer::new(cx, &[]).fragment(|printer| put!(printer, ty))
}

/// Spells many parts of one function, whose values it numbers only once.
pub struct FunctionText<'a> {
    printer: Printer<'a>,
    function: &'a Function,
}

impl<'a> FunctionText<'a> {
    pub fn new(cx: &'a Context, function: &'a Function) -> FunctionText<'a> {
        let mut printer = Printer::new(cx, &[]);
        printer.enter(function);
        FunctionText { printer, function }
    }

    pub fn instruction(&mut self, inst: Inst) -> String {
        self.printer.fragment(|printer| printer.instruction(self.function, inst))
    }

    pub fn operand(&mut self, value: Value) -> String {
        self.printer.fragment(|printer| put!(printer, value))
    }

    pub fn typed_operand(&mut self, value: Value) -> String {
        self.printer.fragment(|printer| put!(printer, values::Typed(value)))
    }

    /// A block's name or number, without `%`.
    pub fn block(&mut self, block: Block) -> String {
        self.printer.fragment(|printer| put!(printer, printer.locals.blocks[block.index()].clone()))
    }
}

/// Numbers things in order of first mention.
struct Numbering<T> {
    numbers: FxHashMap<T, usize>,
    items: Vec<T>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Numbering { numbers: FxHashMap::default(), items: Vec::new() }
    }
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() - 1
        })
    }
}

struct Printer<'a> {
    cx: &'a Context,
    bodies: &'a [Option<Function>],
    out: Vec<u8>,
    function: Option<&'a Function>,
    locals: LocalNames,
    /// The names in functions that a `blockaddress` points into.
    foreign_locals: FxHashMap<Global, LocalNames>,
    unnamed_globals: Numbering<Global>,
    structures: Numbering<Type>,
    unnamed_structures: Numbering<Type>,
    attribute_groups: Numbering<&'a AttrSet>,
    externals: Numbering<(&'a [u8], Type)>,
    nodes: Vec<Md>,
    /// By [`Md::index`].
    node_numbers: Vec<Option<u32>>,
}

impl<'a> Printer<'a> {
    fn new(cx: &'a Context, bodies: &'a [Option<Function>]) -> Printer<'a> {
        Printer {
            cx,
            bodies,
            out: Vec::new(),
            function: None,
            locals: LocalNames::default(),
            foreign_locals: FxHashMap::default(),
            unnamed_globals: Numbering::default(),
            structures: Numbering::default(),
            unnamed_structures: Numbering::default(),
            attribute_groups: Numbering::default(),
            externals: Numbering::default(),
            nodes: Vec::new(),
            node_numbers: Vec::new(),
        }
    }

    fn fragment(&mut self, write: impl FnOnce(&mut Self)) -> String {
        self.out.clear();
        write(self);
        String::from_utf8_lossy(&self.out).into_owned()
    }

    /// Unnamed globals are numbered in the order of their definitions.
    fn global_number(&mut self, global: Global) -> usize {
        if self.unnamed_globals.items.is_empty() {
            let cx = self.cx;
            for (global, data) in (0..globals::KINDS).flat_map(|kind| globals::of_kind(cx, kind)) {
                if data.name.is_empty() {
                    self.unnamed_globals.number(global);
                }
            }
        }
        self.unnamed_globals.number(global)
    }

    fn enter(&mut self, function: &'a Function) {
        self.function = Some(function);
        self.locals = LocalNames::new(function);
    }

    /// Writes each item with `write`, and `separator` between them.
    fn separated<T>(
        &mut self,
        separator: &str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                put!(self, separator);
            }
            write(self, item);
        }
    }

    fn list<T: Piece>(&mut self, items: impl IntoIterator<Item = T>) {
        self.separated(", ", items, |printer, item| item.write(printer));
    }
}

/// Something that has a spelling.
trait Piece {
    fn write(self, printer: &mut Printer<'_>);
}

impl Piece for &str {
    #[inline]
    fn write(self, printer: &mut Printer<'_>) {
        printer.out.extend_from_slice(self.as_bytes());
    }
}

impl Piece for String {
    fn write(self, printer: &mut Printer<'_>) {
        self.as_str().write(printer);
    }
}

impl Piece for bool {
    fn write(self, printer: &mut Printer<'_>) {
        (if self { "true" } else { "false" }).write(printer);
    }
}

macro_rules! decimal_pieces {
    ($($integer:ty)*) => {$(
        impl Piece for $integer {
            fn write(self, printer: &mut Printer<'_>) {
                itoa::Buffer::new().format(self).write(printer);
            }
        }
    )*};
}

decimal_pieces!(u16 u32 u64 usize i64 i128);

impl<T: Piece> Piece for Option<T> {
    fn write(self, printer: &mut Printer<'_>) {
        if let Some(piece) = self {
            piece.write(printer);
        }
    }
}

impl<A: Piece, B: Piece> Piece for (A, B) {
    fn write(self, printer: &mut Printer<'_>) {
        put!(printer, self.0, self.1);
    }
}

/// `piece` if `condition` holds.
fn when<T: Piece>(condition: bool, piece: T) -> Option<T> {
    condition.then_some(piece)
}

fn escape(out: &mut Vec<u8>, bytes: &[u8], is_plain: impl Fn(u8) -> bool) {
    const DIGITS: &[u8; 16] = b"0123456789ABCDEF";
    for &byte in bytes {
        if is_plain(byte) {
            out.push(byte);
        } else {
            out.extend_from_slice(&[b'\\', DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]);
        }
    }
}

struct Quoted<'a>(&'a [u8]);

impl Piece for Quoted<'_> {
    fn write(self, printer: &mut Printer<'_>) {
        printer.out.push(b'"');
        escape(&mut printer.out, self.0, |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\'));
        printer.out.push(b'"');
    }
}

/// A name without its sigil, in quotes if it needs them.
struct Name<'a>(&'a [u8]);

impl Piece for Name<'_> {
    fn write(self, printer: &mut Printer<'_>) {
        let is_plain = self.0.iter().all(|&byte| is_name_byte(byte) && byte != b'$');
        if is_plain && self.0.first().is_some_and(|first| !first.is_ascii_digit()) {
            printer.out.extend_from_slice(self.0);
        } else {
            Quoted(self.0).write(printer);
        }
    }
}
