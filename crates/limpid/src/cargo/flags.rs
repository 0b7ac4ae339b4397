//! Finds and removes options on the command lines of Cargo, rustc and rustdoc.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

/// Each use of `option` whose value starts with `key`: the arguments that it takes up, and the rest of its value.
fn find<'a>(arguments: &'a [OsString], option: &str, key: &str) -> Vec<(Range<usize>, &'a OsStr)> {
    let spellings = if option == "-C" { &["-C", "--codegen"][..] } else { &[option] };
    let use_at = |position: usize| {
        let (spelling, attached) = (spellings.iter())
            .find_map(|spelling| Some((spelling, arguments[position].as_bytes().strip_prefix(spelling.as_bytes())?)))?;
        let (length, value) = match attached {
            [] => (2, arguments.get(position + 1)?.as_bytes()),
            _ if spelling.starts_with("--") => (1, attached.strip_prefix(b"=")?),
            _ => (1, attached),
        };
        // rustc takes `opt_level` for `opt-level`.
        let (name, rest) = value.split_at_checked(key.len())?;
        let rest = match rest {
            _ if !name.iter().map(|&byte| if byte == b'_' { b'-' } else { byte }).eq(key.bytes()) => return None,
            [b'=', rest @ ..] if !key.is_empty() => rest,
            _ if key.is_empty() || rest.is_empty() => rest,
            _ => return None,
        };
        Some((position..position + length, OsStr::from_bytes(rest)))
    };
    (0..arguments.len()).filter_map(use_at).collect()
}

/// The values of `option`, or with a `key`, the values of `option key=value`.
pub fn values<'a>(arguments: &'a [OsString], option: &str, key: &str) -> Vec<&'a OsStr> {
    find(arguments, option, key).into_iter().map(|(_, value)| value).collect()
}

/// The last of the [`values`].
pub fn value<'a>(arguments: &'a [OsString], option: &str, key: &str) -> Option<&'a OsStr> {
    values(arguments, option, key).pop()
}

/// Like [`values`], and removes them.
pub fn take(arguments: &mut Vec<OsString>, option: &str, key: &str) -> Vec<OsString> {
    let found = find(arguments, option, key).into_iter().map(|(range, value)| (range, value.to_owned()));
    let (ranges, values): (Vec<_>, Vec<_>) = found.unzip();
    ranges.into_iter().rev().for_each(|range| drop(arguments.drain(range)));
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_found_and_no_longer_name() {
        let line = "-C linker=a -Clinker-plugin-lto --codegen=linker=b -Copt_level=3 -C lto --target-dir=x --target y";
        let mut arguments: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        assert_eq!(values(&arguments, "-C", "opt-level"), ["3"]);
        assert_eq!(values(&arguments, "-C", "lto"), [""]);
        assert_eq!(values(&arguments, "--target", ""), ["y"]);
        assert_eq!(take(&mut arguments, "-C", "linker"), ["a", "b"]);
        assert_eq!(arguments[..2], ["-Clinker-plugin-lto", "-Copt_level=3"]);
    }
}
