//! What the tests of several crates share.

pub mod nests;

use std::io::Write;
use std::process::{Command, Stdio};

use object::{Object, ObjectSection};

/// Checks that the assembler `command` turns each case's text into its bytes.
pub fn assert_assembles_to(command: &[&str], cases: &[(Vec<u8>, Vec<u8>)]) {
    let output = tempfile::NamedTempFile::new().unwrap();
    let mut assembler = Command::new(command[0])
        .args(&command[1..])
        .arg("-o")
        .arg(output.path())
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    assembler
        .stdin
        .take()
        .unwrap()
        .write_all(&cases.iter().flat_map(|case| case.0.clone()).collect::<Vec<u8>>())
        .unwrap();
    assert!(assembler.wait().unwrap().success(), "{} rejects the text", command[0]);
    let file = std::fs::read(output.path()).unwrap();
    let mut theirs = object::File::parse(&*file).unwrap().section_by_name(".text").unwrap().data().unwrap();
    for (text, ours) in cases {
        assert_eq!(
            theirs.split_off(..ours.len()),
            Some(&ours[..]),
            "{} on {}",
            command[0],
            String::from_utf8_lossy(text)
        );
    }
}
