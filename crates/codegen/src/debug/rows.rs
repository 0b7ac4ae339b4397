//! The line table's rows, and the addresses of source labels.

use limpid_debuginfo::{Label, LineRow};
use limpid_ir::{self as ir, EntityRef, Loc, RecordKind};
use limpid_mir::{Block, Cfg, Function, InstFlags};

use super::Subject;
use super::statements::{Line, Statements, has_code, line_of};

struct Rows<'a> {
    cx: &'a ir::Context,
    body: &'a ir::Function,
    func: &'a Function,
}

pub(super) fn rows_and_labels(subject: Subject<'_>, body: &ir::Function) -> (Vec<LineRow>, Vec<Label>) {
    let (func, offsets) = (subject.func, &subject.code.inst_offsets);
    let lines = Rows { cx: subject.unit.cx, body, func };
    let (mut rows, mut labels) = (Vec::<LineRow>::with_capacity(offsets.len() / 2), Vec::new());
    let (mut index, mut in_prologue, mut last_lines) = (0, true, vec![None; func.blocks.len()]);
    let statements = Statements::new(subject.unit.cx, body, func);
    for &block in &func.layout {
        let insts = (index..).zip(&func.blocks[block].insts).filter(|(_, inst)| has_code(func, inst));
        let located =
            insts.filter_map(|(index, inst)| Some((index, body.location(inst.loc?)))).filter(|(_, at)| at.line != 0);
        let last_stretch = located.reduce(|last, next| {
            if (last.1.line, last.1.inlined_at) == (next.1.line, next.1.inlined_at) { last } else { next }
        });
        let last_line = last_stretch.map(|(start, at)| (start, line_of(subject.unit.cx, at)));
        last_lines[block.index()] =
            last_line.filter(|&(start, line)| statements.may_start(start, line)).map(|(_, line)| line);
        index += func.blocks[block].insts.len();
    }
    index = 0;
    for &block in &func.layout {
        // A block continues a step only if every way into it comes from that step's line.
        let incoming = func.predecessors(block).iter().map(|from| last_lines[from.index()]);
        let mut current = incoming.reduce(|first, second| first.filter(|_| first == second)).flatten();
        let (mut is_first, mut in_epilogue, mut last_position, mut mark) = (true, false, None, None);
        for inst in &func.blocks[block].insts {
            let (offset, end) = (offsets[index], offsets[index + 1]);
            index += 1;
            for record in func.records_before(inst).iter().map(|&record| body.record(record)) {
                if record.is_statement(subject.unit.cx) {
                    mark = Some(record.loc);
                } else if record.kind == RecordKind::Label {
                    labels.push(Label {
                        label: record.variable,
                        inlined_at: body.location(record.loc).inlined_at,
                        offset,
                    });
                }
            }
            if offset == end || !has_code(func, inst) {
                continue;
            }
            let epilogue_begin = inst.is(InstFlags::EPILOGUE) && !std::mem::replace(&mut in_epilogue, true);
            let mut row = LineRow {
                offset,
                loc: inst.loc,
                is_line_hidden: false,
                is_stmt: false,
                prologue_end: false,
                epilogue_begin,
            };
            match inst.loc {
                _ if mark.is_some() => {
                    (row.loc, row.is_stmt, last_position) = (mark.take(), true, None);
                    (current, row.prologue_end) =
                        (row.loc.map(|loc| lines.line(loc)), std::mem::take(&mut in_prologue));
                }
                Some(loc) if body.location(loc).line != 0 => {
                    let location = body.location(loc);
                    let position = Some((location.line, location.scope, location.inlined_at));
                    if std::mem::replace(&mut last_position, position) != position
                        && statements.may_start(index - 1, lines.line(loc))
                    {
                        row.is_stmt = current.replace(lines.line(loc)) != current;
                    }
                    row.prologue_end = std::mem::take(&mut in_prologue);
                    row.is_stmt |= row.prologue_end;
                }
                _ if in_prologue => continue,
                // Code without a line borrows one from its own block, never from another branch.
                _ if is_first => {
                    row.loc = lines.located(block).next().or(inst.loc);
                    row.is_line_hidden = row.loc.is_none();
                }
                None if epilogue_begin => {
                    row =
                        LineRow { offset, epilogue_begin, is_stmt: false, prologue_end: false, ..rows[rows.len() - 1] }
                }
                None => continue,
                Some(_) => {}
            }
            is_first = false;
            let is_repeat =
                rows.last().is_some_and(|last| last.loc == row.loc && last.is_line_hidden == row.is_line_hidden);
            if !is_repeat || row.is_stmt || row.epilogue_begin {
                rows.push(row);
            }
        }
        // A breakpoint on the function must be reached once, on every path.
        if in_prologue && !matches!(func.successors(block), &[next] if func.predecessors(next).len() == 1) {
            in_prologue = false;
            let offset = offsets[index - func.blocks[block].insts.len() + func.blocks[block].terminators_start()];
            rows.push(LineRow {
                offset,
                loc: None,
                is_line_hidden: false,
                is_stmt: true,
                prologue_end: true,
                epilogue_begin: false,
            });
        }
    }
    (rows, labels)
}

impl Rows<'_> {
    /// The locations of a block's instructions that have code and a line.
    fn located(&self, block: Block) -> impl Iterator<Item = Loc> {
        let locs =
            self.func.blocks[block].insts.iter().filter(|inst| !self.func.is_silent(inst)).filter_map(|inst| inst.loc);
        locs.filter(|&loc| self.body.location(loc).line != 0)
    }

    fn line(&self, loc: Loc) -> Line {
        line_of(self.cx, self.body.location(loc))
    }
}
