//! Reads `ar` archives, and writes them in the GNU format with an index of their ELF symbols.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};
use object::read::archive::{ArchiveFile, ArchiveMember};
use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian, ReadCache, archive, elf};

use super::Member;

const HEADER_BYTES: usize = 60;

pub fn is_archive(start: &[u8; 8]) -> bool {
    [archive::MAGIC, archive::THIN_MAGIC].contains(start)
}

/// Reads no more than the start of each member until it has met bitcode.
pub fn read_if_any_is_bitcode(path: &Path) -> Result<Option<Vec<Member>>> {
    let headers = ReadCache::new(File::open(path)?);
    let members = ArchiveFile::parse(&headers)?.members().collect::<Result<Vec<_>, _>>()?;
    let mut file = File::open(path)?;
    let mut read = |member: &ArchiveMember<'_>, limit: u64| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if member.is_thin() {
            let directory = path.parent().unwrap_or(Path::new(""));
            File::open(directory.join(OsStr::from_bytes(member.name())))?.take(limit).read_to_end(&mut bytes)?;
        } else {
            let (start, size) = member.file_range();
            file.seek(SeekFrom::Start(start))?;
            (&file).take(size.min(limit)).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    };
    if !members.iter().any(|member| read(member, 4).is_ok_and(|start| limpid_bitcode::is_bitcode(&start))) {
        return Ok(None);
    }
    let load = |member: &ArchiveMember<'_>| Ok(Member { name: member.name().to_vec(), bytes: read(member, u64::MAX)? });
    members.iter().map(load).collect::<Result<_>>().map(Some)
}

/// The symbols that `object` offers to other files; none if it is not ELF.
fn defined_symbols(object: &[u8]) -> Result<Vec<&[u8]>> {
    let Ok(header) = elf::FileHeader64::<LittleEndian>::parse(object) else { return Ok(Vec::new()) };
    let table = header.sections(LittleEndian, object)?.symbols(LittleEndian, object, elf::SHT_SYMTAB)?;
    let offered = table.iter().filter(|symbol| !symbol.is_local() && !symbol.is_undefined(LittleEndian));
    Ok(offered.map(|symbol| table.symbol_name(LittleEndian, symbol)).collect::<Result<_, _>>()?)
}

/// Dates and owners are zero, so that the archive depends on its members alone.
fn append(archive: &mut Vec<u8>, name: &str, bytes: &[u8]) -> Result<()> {
    writeln!(archive, "{name:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`", 0, 0, 0, 644, bytes.len())?;
    archive.extend(bytes);
    archive.resize(archive.len().next_multiple_of(2), b'\n');
    Ok(())
}

pub fn write(members: &[Member]) -> Result<Vec<u8>> {
    let (mut body, mut long_names, mut symbol_names, mut symbol_offsets) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for member in members {
        for symbol in defined_symbols(&member.bytes)? {
            symbol_names.extend(symbol.iter().chain(&[0]));
            symbol_offsets.push(body.len());
        }
        // The members of a thin archive are named by their paths.
        let name = member.name.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let field = match std::str::from_utf8(name) {
            Ok(short) if short.len() < 16 && short.is_ascii() && !short.is_empty() => format!("{short}/"),
            _ => {
                let field = format!("/{}", long_names.len());
                long_names.extend(name.iter().chain(b"/\n"));
                field
            }
        };
        append(&mut body, &field, &member.bytes)?;
    }
    let padded = |size: usize| HEADER_BYTES + size.next_multiple_of(2);
    let start =
        archive::MAGIC.len() + padded(4 + 4 * symbol_offsets.len() + symbol_names.len()) + padded(long_names.len());
    ensure!(u32::try_from(start + body.len()).is_ok(), "an archive of 4 GiB or more is not supported");
    let numbers = [symbol_offsets.len()].into_iter().chain(symbol_offsets.iter().map(|offset| start + offset));
    let index: Vec<u8> = numbers.flat_map(|number| (number as u32).to_be_bytes()).chain(symbol_names).collect();
    let mut archive = archive::MAGIC.to_vec();
    append(&mut archive, "/", &index)?;
    append(&mut archive, "//", &long_names)?;
    archive.extend(body);
    Ok(archive)
}
