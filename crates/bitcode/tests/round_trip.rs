//! Reading and writing lose nothing, by the account of LLVM's own tools, and damaged files only cause errors.

use std::io::Write;
use std::process::{Command, Stdio};

use limpid_bitcode::{is_bitcode, read, write};

const EVERYTHING: &str = include_str!("everything.ll");

fn filter(program: &str, input: &[u8]) -> Vec<u8> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let output = Command::new(program).stdin(Stdio::from(file.reopen().unwrap())).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{program}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

fn assemble(text: &[u8]) -> Vec<u8> {
    filter("llvm-as-22", text)
}

/// Comments list predecessors in use-list order, which is not kept.
fn disassemble(bitcode: &[u8]) -> Vec<String> {
    let text = String::from_utf8(filter("llvm-dis-22", bitcode)).unwrap();
    let lines = text.lines().map(|line| line.split("; ").next().unwrap().trim().to_owned());
    lines.filter(|line| !line.is_empty() && !line.starts_with("uselistorder")).collect()
}

fn assert_same(got: &[String], wanted: &[String]) {
    got.iter().zip(wanted).for_each(|(got, wanted)| assert_eq!(got, wanted));
    assert_eq!(got.len(), wanted.len());
}

#[test]
fn bitcode_to_bitcode() {
    let theirs = assemble(EVERYTHING.as_bytes());
    let ours = write(&read(&theirs).unwrap());
    assert_same(&disassemble(&ours), &disassemble(&theirs));
    assert_eq!(write(&read(&ours).unwrap()), ours);
}

/// A mistake that the reader and the writer share would cancel out above, but not against the text format.
#[test]
fn bitcode_agrees_with_text() {
    let theirs = assemble(EVERYTHING.as_bytes());
    let wanted = disassemble(&theirs);
    assert_same(&disassemble(&assemble(&limpid_ir_text::print(&read(&theirs).unwrap()))), &wanted);
    assert_same(&disassemble(&write(&limpid_ir_text::parse(EVERYTHING.as_bytes()).unwrap())), &wanted);
}

#[test]
fn wrapped_bitcode() {
    let wrapped = assemble(b"target triple = \"arm64-apple-macosx\"\n@answer = global i32 42");
    assert!(is_bitcode(&wrapped) && !wrapped.starts_with(b"BC"));
    assert!(read(&wrapped).unwrap().context.global_named(b"answer").is_some());
    assert!(read(&wrapped[..40]).is_err_and(|error| error.message.contains("wrapper")));
}

#[test]
fn long_chains_of_metadata_need_no_stack() {
    let links = (0..50_000).map(|link| format!("!{link} = distinct !{{!{}}}\n", link + 1));
    let text = format!("!chain = !{{!0}}\n{}!50000 = !{{}}", links.collect::<String>());
    let module = limpid_ir_text::parse(text.as_bytes()).unwrap();
    assert_eq!(read(&write(&module)).unwrap().context.metadata_count(), 50_001);
}

#[test]
fn truncated_files_are_refused() {
    let file = assemble(EVERYTHING.as_bytes());
    for length in (0..file.len()).step_by(7) {
        assert!(read(&file[..length]).is_err_and(|error| error.offset <= length), "{length}");
    }
}

#[test]
fn damaged_files_cause_no_panic() {
    let theirs = assemble(EVERYTHING.as_bytes());
    let (files, mut random) = ([write(&read(&theirs).unwrap()), theirs], fastrand::Rng::with_seed(1));
    let mut refused = 0;
    for round in 0..6000 {
        let mut file = files[round % 2].clone();
        for _ in 0..random.u32(1..4) {
            let position = random.usize(4..file.len());
            file[position] ^= if random.bool() { 1 << random.u32(..8) } else { random.u8(1..) };
        }
        refused += usize::from(read(&file).is_err_and(|error| error.offset <= file.len()));
    }
    assert!(refused > 2000, "{refused}");
}
