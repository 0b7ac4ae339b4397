//! The sizes, alignments and offsets of described types.

use gimli::constants::DW_ATE_complex_float;

use super::{Component, Shape, TypeId};

pub const WORD: u64 = 8;
/// A descriptor has the address, the length of an element and a word of codes. Each dimension then has its lower
/// bound, extent and stride.
pub const ELEMENT_LENGTH_OFFSET: u64 = WORD;
pub const DIMENSIONS_OFFSET: u64 = 3 * WORD;
pub const DIMENSION_BYTES: u64 = 3 * WORD;
/// Metadata counts in bits.
const MAX_BYTES: u64 = u64::MAX / 16;

/// Each names the type at fault.
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
pub enum Error {
    #[error("the type {0} is declared and never defined")]
    Undefined(String),
    #[error("the type {0} is already defined")]
    Redefined(String),
    #[error("the type {0} contains itself other than through a pointer or an allocatable")]
    ContainsItself(String),
    #[error("the type {0} has an alignment that is not a power of two")]
    BadAlignment(String),
    #[error("the type {0} is too large")]
    TooLarge(String),
}

#[derive(Clone, Default)]
pub struct Layout {
    pub size: u64,
    /// Zero until the layout is known.
    pub align: u64,
    pub offsets: Vec<u64>,
}

/// The type number `index` among those that `shape` holds by value.
fn part(shape: &Shape, index: usize) -> Option<TypeId> {
    match shape {
        Shape::Array { element, .. } => (index == 0).then_some(*element),
        Shape::Record { components, .. } => Some(components.as_ref()?.get(index)?.ty),
        _ => None,
    }
}

pub fn of_all(shapes: &[Shape]) -> Result<Vec<Layout>, Error> {
    let (mut layouts, mut is_started) = (vec![Layout::default(); shapes.len()], vec![false; shapes.len()]);
    for root in 0..shapes.len() {
        let mut open = Vec::from_iter((!std::mem::replace(&mut is_started[root], true)).then_some((root, 0)));
        while let Some((ty, next)) = open.pop() {
            let Some(part) = part(&shapes[ty], next).map(TypeId::index) else {
                layouts[ty] = of(shapes, &shapes[ty], &layouts)?;
                continue;
            };
            open.push((ty, next + 1));
            if !std::mem::replace(&mut is_started[part], true) {
                open.push((part, 0));
            } else if layouts[part].align == 0 {
                let record = if matches!(shapes[part], Shape::Record { .. }) { part } else { ty };
                return Err(Error::ContainsItself(shapes[record].name().to_owned()));
            }
        }
    }
    Ok(layouts)
}

fn of(shapes: &[Shape], shape: &Shape, layouts: &[Layout]) -> Result<Layout, Error> {
    let name = || shape.name().to_owned();
    let plain = |size, align| Some(Layout { size, align, offsets: Vec::new() });
    let layout = match shape {
        Shape::Basic { bytes, encoding, .. } => {
            plain(*bytes, (if *encoding == DW_ATE_complex_float { bytes / 2 } else { *bytes }).next_power_of_two())
        }
        Shape::Character { length: Some(length) } => plain(*length, 1),
        Shape::Character { length: None } => plain(DIMENSIONS_OFFSET, WORD),
        Shape::Pointer(_) => plain(WORD, WORD),
        Shape::Array { element, dimensions } => {
            let Layout { size, align, .. } = layouts[element.index()];
            let size = dimensions.iter().try_fold(size, |size, dimension| size.checked_mul(dimension.extent));
            size.and_then(|size| plain(size, align))
        }
        Shape::Described { element, rank, .. } => {
            // The descriptor of a derived type ends in the address of the type's description and a length parameter.
            let addendum = if matches!(shapes[element.index()], Shape::Record { .. }) { 2 * WORD } else { 0 };
            plain(DIMENSIONS_OFFSET + u64::from(*rank) * DIMENSION_BYTES + addendum, WORD)
        }
        Shape::Record { components: None, .. } => return Err(Error::Undefined(name())),
        Shape::Record { components: Some(components), .. } => {
            if components.iter().any(|component| component.align.is_some_and(|align| !align.is_power_of_two())) {
                return Err(Error::BadAlignment(name()));
            }
            of_record(components, layouts)
        }
    };
    layout.filter(|layout| layout.size.max(layout.align) <= MAX_BYTES).ok_or_else(|| Error::TooLarge(name()))
}

fn of_record(components: &[Component], layouts: &[Layout]) -> Option<Layout> {
    let (mut record, mut next) = (Layout { size: 0, align: 1, offsets: Vec::new() }, 0u64);
    for component in components {
        let part = &layouts[component.ty.index()];
        let align = component.align.unwrap_or(part.align);
        let offset = component.offset.or(next.checked_next_multiple_of(align))?;
        next = offset.checked_add(part.size)?;
        (record.size, record.align) = (record.size.max(next), record.align.max(align));
        record.offsets.push(offset);
    }
    Some(Layout { size: record.size.checked_next_multiple_of(record.align)?, ..record })
}
