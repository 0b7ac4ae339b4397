//! Line programs: one sequence for each function, and the table of files that a unit's sequences share.

use gimli::constants::*;
use limpid_ir::{Context, Field, Function, Md, NodeKind};
use rustc_hash::FxHashMap;

use crate::buffer::{ADDRESS_SIZE, Encode, SectionBuffer};
use crate::node::string_at;
use crate::{CodePlace, LineRow, Version};

const LINE_BASE: i64 = -5;
const LINE_RANGE: u64 = 14;
/// How many arguments each standard opcode has.
const OPCODE_ARGUMENTS: [u8; 12] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
const OPCODE_BASE: u64 = OPCODE_ARGUMENTS.len() as u64 + 1;
const MD5_CHECKSUM: u64 = 1;

/// A function's sequence, without its start address and with gaps where the file changes.
#[derive(Clone, Debug, Default)]
pub struct Sequence {
    bytes: Vec<u8>,
    file_changes: Vec<(u32, Md)>,
}

impl Sequence {
    pub fn new(cx: &Context, function: &Function, subprogram: Md, rows: &[LineRow], size: u32) -> Sequence {
        let mut sequence = Sequence { bytes: Vec::with_capacity(rows.len() * 5 + 16), file_changes: Vec::new() };
        let (mut offset, mut line, mut column, mut is_stmt) = (0, 1, 0, true);
        let (mut scope, mut discriminator) = (subprogram, 0);
        sequence.enter_scope(cx, scope);
        // The rows say nothing of the code before the first, which is the function's entry.
        let opening_line = cx.node(subprogram).map_or(0, |node| match node.get(Field::ScopeLine) {
            0 => node.get(Field::Line),
            scope_line => scope_line,
        });
        let mut is_first = rows.first().is_some_and(|row| row.offset == 0);
        if !is_first {
            line = opening_line as u32;
            advance(&mut sequence.bytes, 0, i64::from(line) - 1);
        }
        for row in rows {
            let location =
                row.loc.map(|loc| function.location(loc)).filter(|location| !row.is_line_hidden && location.line != 0);
            let before = (sequence.bytes.len(), sequence.file_changes.len(), discriminator);
            if let Some(location) = location.filter(|location| location.scope != scope) {
                scope = location.scope;
                discriminator = sequence.enter_scope(cx, scope);
            }
            let out = &mut sequence.bytes;
            let (next_line, next_column) = location.map_or(
                (if row.loc.is_none() && !row.is_line_hidden { opening_line as u32 } else { 0 }, column),
                |location| (location.line, location.column),
            );
            if next_column != column {
                out.push(DW_LNS_set_column.0);
                out.unsigned(next_column.into());
            }
            if row.is_stmt != is_stmt {
                out.push(DW_LNS_negate_stmt.0);
            }
            if row.prologue_end {
                out.push(DW_LNS_set_prologue_end.0);
            }
            if row.epilogue_begin {
                out.push(DW_LNS_set_epilogue_begin.0);
            }
            let is_unchanged = before == (out.len(), sequence.file_changes.len(), discriminator) && next_line == line;
            if is_unchanged && !row.is_stmt && !is_first {
                continue;
            }
            if discriminator != 0 && next_line != 0 {
                extended(out, DW_LNE_set_discriminator, |out| out.unsigned(discriminator));
            }
            advance(out, (row.offset - offset).into(), i64::from(next_line) - i64::from(line));
            (offset, line, column, is_stmt, is_first) = (row.offset, next_line, next_column, row.is_stmt, false);
        }
        sequence.bytes.push(DW_LNS_advance_pc.0);
        sequence.bytes.unsigned((size - offset).into());
        extended(&mut sequence.bytes, DW_LNE_end_sequence, |_| {});
        sequence
    }

    /// Notes a change of file, and gives the scope's discriminator.
    fn enter_scope(&mut self, cx: &Context, scope: Md) -> u64 {
        let Some(node) = cx.node(scope) else { return 0 };
        if let Some(file) = node.reference(Field::File)
            && self.file_changes.last().is_none_or(|change| change.1 != file)
        {
            self.file_changes.push((self.bytes.len() as u32, file));
        }
        if node.kind == NodeKind::LexicalBlockFile { node.get(Field::Discriminator) } else { 0 }
    }
}

fn extended(out: &mut Vec<u8>, opcode: DwLne, arguments: impl FnOnce(&mut Vec<u8>)) {
    out.extend([0, 0, opcode.0]);
    let start = out.len();
    arguments(out);
    out[start - 2] = (out.len() - start + 1) as u8;
}

/// Moves on and appends a row.
#[inline]
fn advance(out: &mut Vec<u8>, mut bytes: u64, mut lines: i64) {
    if !(LINE_BASE..LINE_BASE + LINE_RANGE as i64).contains(&lines) {
        out.push(DW_LNS_advance_line.0);
        out.signed(std::mem::take(&mut lines));
    }
    let opcode = OPCODE_BASE + (lines - LINE_BASE) as u64;
    if opcode + bytes * LINE_RANGE > 255 {
        out.push(DW_LNS_advance_pc.0);
        out.unsigned(std::mem::take(&mut bytes));
    }
    out.push((opcode + bytes * LINE_RANGE) as u8);
}

struct File<'a> {
    name: &'a [u8],
    directory: usize,
    checksum: Option<[u8; 16]>,
}

/// A unit's files, numbered in order of first use.
pub struct FileTable<'a> {
    cx: &'a Context,
    version: Version,
    directories: Vec<&'a [u8]>,
    files: Vec<File<'a>>,
    directory_indices: FxHashMap<&'a [u8], usize>,
    by_path: FxHashMap<Vec<u8>, u64>,
    by_node: FxHashMap<Md, u64>,
}

impl<'a> FileTable<'a> {
    /// `primary` is the unit's own file, whose directory is that of the compilation.
    pub fn new(cx: &'a Context, version: Version, primary: Md) -> Self {
        let directory = cx.node(primary).and_then(|file| string_at(cx, file, Field::Directory)).unwrap_or_default();
        let mut table = FileTable {
            cx,
            version,
            directories: vec![directory],
            files: Vec::new(),
            directory_indices: [(directory, 0), (&[][..], 0)].into_iter().collect(),
            by_path: FxHashMap::default(),
            by_node: FxHashMap::default(),
        };
        table.number(primary);
        table
    }

    #[inline]
    pub fn number(&mut self, file: Md) -> u64 {
        self.by_node.get(&file).copied().unwrap_or_else(|| self.add(file))
    }

    fn add(&mut self, file: Md) -> u64 {
        let text = |field| self.cx.node(file).and_then(|node| string_at(self.cx, node, field));
        // An empty name would end the table.
        let name = text(Field::Filename).filter(|name| name[0] != 0).unwrap_or(b"<stdin>");
        let directory = text(Field::Directory).filter(|directory| directory[0] != 0).unwrap_or_default();
        let is_md5 = self.cx.node(file).is_some_and(|node| node.get(Field::ChecksumKind) == MD5_CHECKSUM);
        let digits = text(Field::Checksum).filter(|_| is_md5).and_then(|digits| str::from_utf8(digits).ok());
        let checksum = digits.and_then(|digits| u128::from_str_radix(digits, 16).ok()).map(u128::to_be_bytes);
        let base = if directory.is_empty() { self.directories[0] } else { directory };
        let path = if name.starts_with(b"/") { name.to_vec() } else { [base, b"/", name].concat() };
        let directory = *self.directory_indices.entry(directory).or_insert_with(|| {
            self.directories.push(directory);
            self.directories.len() - 1
        });
        let number = *self.by_path.entry(path).or_insert_with(|| {
            self.files.push(File { name, directory, checksum });
            self.files.len() as u64 - u64::from(self.version == Version::V5)
        });
        self.by_node.insert(file, number);
        number
    }

    /// Writes the unit's whole line program.
    pub fn write(mut self, section: &mut SectionBuffer, sequences: &[(CodePlace, &Sequence)]) {
        for &(_, file) in sequences.iter().flat_map(|(_, sequence)| &sequence.file_changes) {
            self.number(file);
        }
        let unit_length = section.bytes.begin_length();
        self.write_header(&mut section.bytes);
        for (place, sequence) in sequences {
            section.bytes.extend([0, 1 + ADDRESS_SIZE, DW_LNE_set_address.0]);
            section.address(place.plus(0));
            let (out, mut copied) = (&mut section.bytes, 0);
            if sequence.file_changes.is_empty() && self.version == Version::V5 {
                out.extend([DW_LNS_set_file.0, 0]);
            }
            for &(position, file) in &sequence.file_changes {
                out.extend_from_slice(&sequence.bytes[copied..position as usize]);
                out.push(DW_LNS_set_file.0);
                out.unsigned(self.number(file));
                copied = position as usize;
            }
            out.extend_from_slice(&sequence.bytes[copied..]);
        }
        section.bytes.end_length(unit_length);
    }

    fn write_header(&self, out: &mut Vec<u8>) {
        out.u16(self.version as u16);
        if self.version == Version::V5 {
            out.extend([ADDRESS_SIZE, 0]);
        }
        let header_length = out.begin_length();
        // Least instruction length, operations in an instruction, and whether rows start as statements.
        out.extend([1, 1, 1, LINE_BASE as u8, LINE_RANGE as u8, OPCODE_BASE as u8]);
        out.extend(OPCODE_ARGUMENTS);
        if self.version == Version::V5 {
            out.extend([1, DW_LNCT_path.0 as u8, DW_FORM_string.0 as u8]);
            out.unsigned(self.directories.len() as u64);
            self.directories.iter().for_each(|directory| out.string(directory));
            let has_checksums = self.files.iter().all(|file| file.checksum.is_some());
            let columns = [
                (DW_LNCT_path, DW_FORM_string),
                (DW_LNCT_directory_index, DW_FORM_udata),
                (DW_LNCT_MD5, DW_FORM_data16),
            ];
            let columns = &columns[..2 + usize::from(has_checksums)];
            out.push(columns.len() as u8);
            out.extend(columns.iter().flat_map(|(content, form)| [content.0 as u8, form.0 as u8]));
            out.unsigned(self.files.len() as u64);
            for file in &self.files {
                out.string(file.name);
                out.unsigned(file.directory as u64);
                out.extend(file.checksum.into_iter().filter(|_| has_checksums).flatten());
            }
        } else {
            self.directories[1..].iter().for_each(|directory| out.string(directory));
            out.push(0);
            for file in &self.files {
                out.string(file.name);
                out.unsigned(file.directory as u64);
                // Neither time nor size is known.
                out.extend([0, 0]);
            }
            out.push(0);
        }
        out.end_length(header_length);
    }
}
