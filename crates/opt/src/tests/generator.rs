//! Writes random programs in the style of a C front end: variables in stack slots, loops that test at the top.

use std::fmt::Write;

use fastrand::Rng;

const WIDTHS: [u32; 6] = [32, 32, 32, 8, 16, 64];
const FUNCTIONS: [&str; 4] = ["leaf", "middle", "upper", "main"];
/// The elements of each array.
const LENGTH: u32 = 16;

struct Generator {
    random: Rng,
    text: String,
    metadata: String,
    has_debug_info: bool,
    next_id: u32,
    /// The index of the function being written.
    function: usize,
    /// The counters of the enclosing loops, with where `continue` and `break` go.
    loops: Vec<(String, String, String)>,
}

pub(super) fn program(seed: u64, has_debug_info: bool) -> String {
    let (text, metadata, loops) = Default::default();
    let mut generator =
        Generator { random: Rng::with_seed(seed), text, metadata, has_debug_info, next_id: 100, function: 0, loops };
    (0..FUNCTIONS.len()).for_each(|index| generator.function(index));
    let table: Vec<String> = (0..LENGTH).map(|index| format!("i32 {}", index * index)).collect();
    let mut text = format!(
        "target datalayout = \"e-i64:64-n8:16:32:64\"\n@shared = global [{LENGTH} x i32] zeroinitializer, align 4\n\
         @private = internal global [{LENGTH} x i32] [{}], align 4\ndeclare void @emit(i32) memory(inaccessiblemem: readwrite)\n\
         declare void @probe(i32)\n{}",
        table.join(", "),
        generator.text
    );
    if has_debug_info {
        text += "!llvm.dbg.cu = !{!0}\n!llvm.module.flags = !{!2}\n!1 = !DIFile(filename: \"a.c\", directory: \"\")\n\
                 !0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)\n\
                 !2 = !{i32 2, !\"Debug Info Version\", i32 3}\n!3 = !DISubroutineType(types: !{})\n";
        text += &generator.metadata;
    }
    text
}

impl Generator {
    fn id(&mut self) -> u32 {
        self.next_id += 1;
        self.next_id
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn location(&self) -> String {
        format!("!DILocation(line: {}, scope: !{})", self.next_id, 10 + self.function)
    }

    fn emit(&mut self, instruction: &str) {
        let location = if self.has_debug_info { format!(", !dbg {}", self.location()) } else { String::new() };
        writeln!(self.text, "  {instruction}{location}").unwrap();
    }

    fn compute(&mut self, instruction: &str) -> String {
        let name = format!("%t{}", self.id());
        self.emit(&format!("{name} = {instruction}"));
        name
    }

    fn labels<const N: usize>(&mut self) -> [String; N] {
        std::array::from_fn(|_| format!("b{}", self.id()))
    }

    /// Ends the block with `terminator`, or else falls through, and starts `label`.
    fn start(&mut self, label: &str, terminator: Option<&str>) {
        self.emit(terminator.unwrap_or(&format!("br label %{label}")));
        writeln!(self.text, "{label}:").unwrap();
    }

    fn jump_and_start(&mut self, target: &str, label: &str) {
        self.start(label, Some(&format!("br label %{target}")));
    }

    fn declare(&mut self, name: &str, ty: &str, bits: u32) {
        let (id, scope) = (self.id(), 10 + self.function);
        writeln!(self.text, "  %{name} = alloca {ty}, align 8").unwrap();
        if self.has_debug_info {
            let ty = format!("!DIBasicType(name: \"t\", size: {bits}, encoding: DW_ATE_unsigned)");
            writeln!(self.metadata, "!{id} = !DILocalVariable(name: \"{name}\", scope: !{scope}, type: {ty})").unwrap();
            writeln!(self.text, "    #dbg_declare(ptr %{name}, !{id}, !DIExpression(), {})", self.location()).unwrap();
        }
    }

    fn function(&mut self, index: usize) {
        self.function = index;
        let (name, attrs) = (FUNCTIONS[index], self.pick(&["", "", "", "noinline", "alwaysinline"]));
        let (linkage, pointer) = if name == "main" { ("", "") } else { ("internal", ", ptr %pointer") };
        let attachment = if self.has_debug_info { format!("!dbg !{}", 10 + index) } else { String::new() };
        writeln!(
            self.metadata,
            "!{} = distinct !DISubprogram(name: \"{name}\", type: !3, unit: !0, spFlags: DISPFlagDefinition)",
            10 + index
        )
        .unwrap();
        writeln!(self.text, "define {linkage} i32 @{name}(i32 %a, i32 %b{pointer}) {attrs} {attachment} {{").unwrap();
        (0..).zip(WIDTHS).for_each(|(index, width)| self.declare(&format!("v{index}"), &format!("i{width}"), width));
        (0..3).for_each(|depth| self.declare(&format!("i{depth}"), "i32", 32));
        self.declare("jumps", "i32", 32);
        self.declare("record", "[16 x i8]", 128);
        self.declare("array", &format!("[{LENGTH} x i32]"), LENGTH * 32);
        for (index, width) in (0..).zip(WIDTHS) {
            let value = if index < 2 { ["%a", "%b"][index].to_owned() } else { self.constant() };
            self.emit(&format!("store i{width} {value}, ptr %v{index}"));
        }
        ["jumps", "i0", "i1", "i2"].iter().for_each(|name| self.emit(&format!("store i32 0, ptr %{name}")));
        self.emit("call void @llvm.memset.p0.i64(ptr %record, i8 1, i64 16, i1 false)");
        self.emit(&format!("call void @llvm.memset.p0.i64(ptr %array, i8 0, i64 {}, i1 false)", LENGTH * 4));
        for label in ["top", "bottom"] {
            self.start(label, None);
            self.statements(if index == 0 { 1 } else { 3 });
        }
        let result = self.expression(32, 2);
        writeln!(self.text, "  ret i32 {result}\n}}").unwrap();
    }

    fn constant(&mut self) -> String {
        self.pick(&[0, 0, 1, 1, 2, 3, 4, 7, 8, 15, 16, 100, 127, -1, -2, -128]).to_string()
    }

    fn array(&mut self) -> &'static str {
        let choices = ["%array", "@shared", "@private", "%pointer", "%pointer"];
        self.pick(&choices[..if self.function == FUNCTIONS.len() - 1 { 3 } else { 5 }])
    }

    fn element(&mut self) -> String {
        let index = match self.loops.len() {
            _ if self.random.u32(..4) == 0 => self.random.u32(..3).to_string(),
            depth if depth > 0 && self.random.u32(..4) > 0 => {
                let level = self.random.usize(..depth * 2).min(depth - 1);
                let (counter, offset) =
                    (self.compute(&format!("load i32, ptr {}", self.loops[level].0)), self.pick(&[0, 0, 1, 2]));
                self.compute(&format!("add nsw i32 {counter}, {offset}"))
            }
            _ => {
                let any = self.expression(32, 1);
                self.compute(&format!("and i32 {any}, {}", LENGTH - 1))
            }
        };
        let (array, wide) = (self.array(), self.compute(&format!("sext i32 {index} to i64")));
        self.compute(&format!("getelementptr inbounds [{LENGTH} x i32], ptr {array}, i64 0, i64 {wide}"))
    }

    /// An address and the width of what is there.
    fn place(&mut self) -> (String, u32) {
        let index = self.random.usize(..WIDTHS.len());
        match self.random.u32(..10) {
            0..3 => (self.element(), 32),
            3 => {
                let offset = self.random.u32(..128 / WIDTHS[index]) * WIDTHS[index] / 8;
                (self.compute(&format!("getelementptr i8, ptr %record, i64 {offset}")), WIDTHS[index])
            }
            _ => self.variable(),
        }
    }

    fn variable(&mut self) -> (String, u32) {
        let index = self.random.usize(..WIDTHS.len());
        (format!("%v{index}"), WIDTHS[index])
    }

    fn resize(&mut self, value: String, from: u32, to: u32) -> String {
        let cast = if from > to { "trunc" } else { self.pick(&["zext", "sext"]) };
        if from == to { value } else { self.compute(&format!("{cast} i{from} {value} to i{to}")) }
    }

    fn expression(&mut self, width: u32, depth: u32) -> String {
        let ty = format!("i{width}");
        match self.random.u32(..if depth == 0 { 5 } else { 14 }) {
            0 => self.constant(),
            1..5 => {
                let (address, own) = match self.loops.last() {
                    Some(innermost) if self.random.u32(..4) == 0 => (innermost.0.clone(), 32),
                    _ if depth == 0 => self.variable(),
                    _ => self.place(),
                };
                let value = self.compute(&format!("load i{own}, ptr {address}"));
                self.resize(value, own, width)
            }
            5 => {
                let condition = self.condition(depth - 1);
                self.resize(condition, 1, width)
            }
            6 => {
                let (condition, sides) = (self.condition(0), [0, 1].map(|_| self.expression(width, depth - 1)));
                self.compute(&format!("select i1 {condition}, {ty} {}, {ty} {}", sides[0], sides[1]))
            }
            7 | 8 => {
                let (op, left) = (
                    self.pick(&["shl", "lshr", "ashr", "udiv", "srem", "urem", "sdiv"]),
                    self.expression(width, depth - 1),
                );
                let right = self.random.u32(1..8);
                self.compute(&format!("{op} {ty} {left}, {right}"))
            }
            _ => {
                let op = self.pick(&[
                    "add",
                    "add",
                    "sub",
                    "mul",
                    "and",
                    "or",
                    "xor",
                    if width >= 32 { "add nsw" } else { "and" },
                ]);
                let sides = [0, 1].map(|_| self.expression(width, depth - 1));
                self.compute(&format!("{op} {ty} {}, {}", sides[0], sides[1]))
            }
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        if depth > 0 && self.random.u32(..3) == 0 {
            let (first, [head, rest, tail, join], is_or) =
                (self.condition(depth - 1), self.labels(), self.random.bool());
            let targets = if is_or { [&join, &rest] } else { [&rest, &join] };
            self.start(&head, None);
            self.start(&rest, Some(&format!("br i1 {first}, label %{}, label %{}", targets[0], targets[1])));
            let second = self.condition(depth - 1);
            self.start(&tail, None);
            self.start(&join, None);
            return self.compute(&format!("phi i1 [{is_or}, %{head}], [{second}, %{tail}]"));
        }
        let predicate = self.pick(&["eq", "eq", "ne", "ne", "slt", "sgt", "sle", "sge", "ult", "ugt"]);
        let (left, right) = match self.random.u32(..3) {
            0 => (self.expression(32, depth), self.expression(32, 0)),
            _ => {
                let index = self.random.u32(1..3);
                (self.compute(&format!("load i32, ptr %v{index}")), self.random.u32(..5).to_string())
            }
        };
        self.compute(&format!("icmp {predicate} i32 {left}, {right}"))
    }

    fn statements(&mut self, depth: u32) {
        (0..self.random.u32(1..4)).for_each(|_| self.statement(depth));
    }

    fn statement(&mut self, depth: u32) {
        match self.random.u32(..if depth == 0 { 12 } else { 24 }) {
            0..7 => {
                let (address, width) = self.place();
                let depth = self.random.u32(..3);
                let value = self.expression(width, depth);
                self.emit(&format!("store i{width} {value}, ptr {address}"));
            }
            7 => {
                let value = self.expression(32, 1);
                self.emit(&format!("call void @emit(i32 {value})"));
            }
            8 | 9 => self.emit(&format!("call void @probe(i32 {})", self.next_id)),
            10 if self.function > 0 => {
                let (callee, arguments, array) =
                    (self.pick(&FUNCTIONS[..self.function]), [0, 1].map(|_| self.expression(32, 0)), self.array());
                let result = self
                    .compute(&format!("call i32 @{callee}(i32 {}, i32 {}, ptr {array})", arguments[0], arguments[1]));
                self.emit(&format!("store i32 {result}, ptr %v2"));
            }
            10 | 11 => {
                let (mut sides, length) = ([self.array(), "%record"], self.pick(&[4, 8, 12, 16]));
                self.random.shuffle(&mut sides);
                self.emit(&format!(
                    "call void @llvm.memcpy.p0.p0.i64(ptr {}, ptr {}, i64 {length}, i1 false)",
                    sides[0], sides[1]
                ));
            }
            12..17 => self.choice(depth),
            17..21 if self.loops.len() < 3 => self.counted_loop(depth),
            21 => self.switch(depth),
            _ => self.jump(),
        }
    }

    fn choice(&mut self, depth: u32) {
        let (condition, [then, otherwise, join]) = (self.condition(2), self.labels());
        self.start(&then, Some(&format!("br i1 {condition}, label %{then}, label %{otherwise}")));
        self.statements(depth - 1);
        self.jump_and_start(&join, &otherwise);
        if self.random.bool() {
            self.statements(depth - 1);
        }
        self.start(&join, None);
    }

    fn switch(&mut self, depth: u32) {
        let (tested, labels, is_table) = (self.expression(32, 0), self.labels::<6>(), self.random.bool());
        let first = self.random.i32(-2..2);
        let cases: String =
            (first..).zip(&labels[..5]).map(|(case, label)| format!(" i32 {case}, label %{label}")).collect();
        let mut terminator = Some(format!("switch i32 {tested}, label %{} [{cases} ]", labels[5]));
        for label in &labels[..5] {
            self.start(label, terminator.as_deref());
            let constant = self.constant();
            if is_table {
                self.emit(&format!("store i32 {constant}, ptr %v2"))
            } else {
                self.statement(depth - 1)
            }
            terminator = (is_table || self.random.bool()).then(|| format!("br label %{}", labels[5]));
        }
        self.start(&labels[5], None);
    }

    fn counted_loop(&mut self, depth: u32) {
        let (counter, [test, body, step, exit]) = (format!("%i{}", self.loops.len()), self.labels());
        let (stride, any) = (self.pick(&[1, 1, 1, 2, 3, -1, -2]), self.expression(32, 0));
        let limit = if self.random.bool() {
            self.random.u32(..12).to_string()
        } else {
            self.compute(&format!("urem i32 {any}, 12"))
        };
        let (start, bound, predicate) = match stride {
            1 => ("0", &*limit, self.pick(&["slt", "slt", "sle", "ult", "ne"])),
            2.. => ("1", &*limit, self.pick(&["slt", "sle", "ult"])),
            _ => (&*limit, "0", self.pick(&["sgt", "sge"])),
        };
        self.emit(&format!("store i32 {start}, ptr {counter}"));
        self.start(&test, None);
        let current = self.compute(&format!("load i32, ptr {counter}"));
        let goes_on = self.compute(&format!("icmp {predicate} i32 {current}, {bound}"));
        self.start(&body, Some(&format!("br i1 {goes_on}, label %{body}, label %{exit}")));
        self.loops.push((counter.clone(), step.clone(), exit.clone()));
        if self.random.u32(..3) == 0 {
            let source = self.element();
            let (loaded, target) = (self.compute(&format!("load i32, ptr {source}")), self.element());
            let value = [loaded.clone(), "0".into(), self.compute(&format!("mul i32 {loaded}, {current}"))]
                [self.random.usize(..3)]
            .clone();
            self.emit(&format!("store i32 {value}, ptr {target}"));
        } else {
            self.statements(depth - 1);
        }
        self.loops.pop();
        self.start(&step, None);
        let (current, flag) =
            (self.compute(&format!("load i32, ptr {counter}")), self.pick(&["nsw", "nsw", "nsw", ""]));
        let next = self.compute(&format!("add {flag} i32 {current}, {stride}"));
        self.emit(&format!("store i32 {next}, ptr {counter}"));
        self.jump_and_start(&test, &exit);
    }

    /// A conditional `break`, `continue` or `goto`. Gotos are counted, and can make irreducible cycles.
    fn jump(&mut self) {
        let (mut condition, [rest]) = (self.condition(1), self.labels());
        let target = match self.loops.last().cloned() {
            Some((_, step, exit)) if self.random.u32(..4) > 0 => [step, exit][self.random.usize(..2)].clone(),
            _ => {
                let taken = self.compute("load i32, ptr %jumps");
                let (more, is_allowed) =
                    (self.compute(&format!("add i32 {taken}, 1")), self.compute(&format!("icmp ult i32 {taken}, 3")));
                self.emit(&format!("store i32 {more}, ptr %jumps"));
                condition = self.compute(&format!("and i1 {condition}, {is_allowed}"));
                self.pick(&["top", "bottom"]).to_owned()
            }
        };
        self.start(&rest, Some(&format!("br i1 {condition}, label %{target}, label %{rest}")));
    }
}
