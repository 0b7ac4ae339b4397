//! The parts of inline assembly that all targets share: constraint lists and templates.

use limpid_mir::AsmPiece;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Direction {
    Output,
    Input,
    Clobber,
    Label,
}

#[derive(Clone, Debug)]
pub struct Constraint<'a> {
    pub direction: Direction,
    pub early_clobber: bool,
    /// The operand is a pointer to the value.
    pub indirect: bool,
    /// The output whose place this input shares.
    pub tied_to: Option<usize>,
    /// A register named in braces.
    pub register: Option<&'a str>,
    /// The letters of the first alternative, each a kind of place that would do.
    pub letters: String,
}

impl Constraint<'_> {
    pub fn has_any(&self, letters: &str) -> bool {
        self.letters.contains(|letter| letters.contains(letter))
    }
}

pub fn parse_constraints(text: &[u8]) -> Result<Vec<Constraint<'_>>, String> {
    let text = std::str::from_utf8(text).map_err(|_| "inline assembly constraints are not text")?;
    let constraints = text.split(',').filter(|part| !part.is_empty()).map(|part| {
        let direction = match part.as_bytes()[0] {
            b'=' => Direction::Output,
            b'~' => Direction::Clobber,
            b'!' => Direction::Label,
            _ => Direction::Input,
        };
        let codes = part.trim_start_matches(['=', '~', '!', '&', '*', '%']);
        let (prefix, codes) = (&part[..part.len() - codes.len()], codes.split('|').next().unwrap_or_default());
        let braced = codes.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
        Constraint {
            direction,
            early_clobber: prefix.contains('&'),
            indirect: prefix.contains('*'),
            tied_to: codes
                .trim_matches(|letter: char| !letter.is_ascii_digit())
                .parse()
                .ok()
                .filter(|_| braced.is_none()),
            register: braced.map(|(_, (name, _))| name),
            letters: braced.map_or_else(|| codes.to_owned(), |(before, (_, after))| [before, after].concat()),
        }
    });
    Ok(constraints.collect())
}

/// Takes a template apart. `operands` has the position and size of each operand that it may name, `dialect`
/// picks among `$(a$|b$)` alternatives, and `unique` is what `${:uid}` stands for.
pub fn parse_template(
    text: &[u8],
    operands: &[(u32, u8)],
    dialect: usize,
    unique: &str,
) -> Result<Vec<AsmPiece>, String> {
    let (mut pieces, mut literal, mut alternative) = (Vec::new(), Vec::new(), None);
    let mut rest = text;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        let shown = alternative.is_none_or(|alternative| alternative == dialect);
        if byte != b'$' || rest.first() == Some(&b'$') {
            rest = &rest[usize::from(byte == b'$')..];
            literal.extend(shown.then_some(byte));
            continue;
        }
        let (reference, length) = match rest.first() {
            Some(mark @ (b'(' | b'|' | b')')) => {
                alternative = match mark {
                    b'(' => Some(0),
                    b'|' => alternative.map(|alternative| alternative + 1),
                    _ => None,
                };
                rest = &rest[1..];
                continue;
            }
            Some(b'{') => {
                let end = rest.iter().position(|&byte| byte == b'}').ok_or("inline assembly has an unclosed '${'")?;
                (&rest[1..end], end + 1)
            }
            _ => {
                let end = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
                (&rest[..end], end)
            }
        };
        rest = &rest[length..];
        let reference = String::from_utf8_lossy(reference);
        match reference.split_once(':').unwrap_or((&reference, "")) {
            _ if !shown => {}
            ("", "uid") => literal.extend_from_slice(unique.as_bytes()),
            ("", "private") => literal.extend_from_slice(b".L"),
            ("", "comment") => literal.push(b'#'),
            (number, modifier) => {
                let operand = number.parse().ok().and_then(|number: usize| operands.get(number));
                let &(position, size) =
                    operand.ok_or_else(|| format!("inline assembly has no operand '${reference}'"))?;
                pieces.push(AsmPiece::Text(std::mem::take(&mut literal)));
                pieces.push(AsmPiece::Operand { position, size, modifier: modifier.bytes().next().unwrap_or(0) });
            }
        }
    }
    pieces.push(AsmPiece::Text(literal));
    Ok(pieces)
}
