//! Compares what a debugger shows in an optimized build with what it shows in two unoptimized ones.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::record::{Frame, Recording};

/// A pointer outside the heap, which differs from build to build.
const ELSEWHERE: &str = "elsewhere";

/// Each variable at each line weighs one, however often it is seen.
#[derive(Clone, Default)]
pub struct Score {
    pub variables: f64,
    pub right: f64,
    pub wrong: f64,
    pub faults: Vec<String>,
}

impl Score {
    pub fn add(&mut self, other: Score) {
        self.variables += other.variables;
        self.right += other.right;
        self.wrong += other.wrong;
        self.faults.extend(other.faults);
    }

    pub fn percentages(&self) -> [f64; 2] {
        [self.right, self.wrong].map(|count| 100.0 * count / self.variables.max(1.0))
    }

    fn of<'a>(pairs: impl Iterator<Item = (&'a Frame, Option<&'a Frame>)>) -> Score {
        let (mut counts, mut faults) = (BTreeMap::<_, [u32; 3]>::new(), BTreeMap::new());
        for ((function, line, variables), twin) in pairs {
            for (name, expected) in variables {
                let shown = |path: &String| twin?.2.get(name)?.get(path);
                let differing = expected
                    .iter()
                    .find_map(|(path, value)| Some((path, value, shown(path).filter(|&it| it != value)?)));
                let [seen, right, wrong] = counts.entry((function, line, name)).or_default();
                *seen += 1;
                *right += u32::from(differing.is_none() && expected.keys().all(|path| shown(path).is_some()));
                if let Some((path, value, shown)) = differing {
                    *wrong += 1;
                    faults.insert(
                        (function, line, name),
                        format!("{function} line {line}: {name}{path} is {value}, shown as {shown}"),
                    );
                }
            }
        }
        let share = |index: usize| counts.values().map(|count| f64::from(count[index]) / f64::from(count[0])).sum();
        Score {
            variables: counts.len() as f64,
            right: share(1),
            wrong: share(2),
            faults: faults.into_values().collect(),
        }
    }
}

/// Each frame of `reference` with the same frame of `other`, if that has it. A frame on the same line is the best
/// match, and one of the same function the next best.
fn align<'a>(reference: &'a [Frame], other: &'a [Frame]) -> Vec<(&'a Frame, Option<&'a Frame>)> {
    let worth =
        |ours: &Frame, theirs: &Frame| if ours.0 == theirs.0 { 1 + 2 * u32::from(ours.1 == theirs.1) } else { 0 };
    let mut best = vec![vec![0; other.len() + 1]; reference.len() + 1];
    for (row, ours) in reference.iter().enumerate().rev() {
        for (column, theirs) in other.iter().enumerate().rev() {
            best[row][column] =
                (best[row + 1][column + 1] + worth(ours, theirs)).max(best[row + 1][column]).max(best[row][column + 1]);
        }
    }
    let mut column = 0;
    let pair = |(row, ours): (usize, &'a Frame)| {
        let is_best = |&at: &usize| {
            worth(ours, &other[at]) > 0 && best[row][column] == best[row + 1][at + 1] + worth(ours, &other[at])
        };
        let found = (column..other.len()).find(is_best);
        column = found.map_or(column, |at| at + 1);
        (ours, found.map(|at| &other[at]))
    };
    reference.iter().enumerate().map(pair).collect()
}

/// `frame` with only the values that `twin` confirms, which leaves out garbage.
fn confirmed(frame: &Frame, twin: Option<&Frame>) -> Frame {
    let mut frame = frame.clone();
    frame.2.retain(|name, parts| {
        parts.retain(|path, value| {
            value != ELSEWHERE && twin.and_then(|twin| twin.2.get(name)?.get(path)) == Some(value)
        });
        !parts.is_empty()
    });
    frame
}

/// What both references show.
pub fn truth(first: &Recording, second: &Recording) -> Result<Recording> {
    ensure!(
        first.stops.len() == second.stops.len(),
        "the references stop {} and {} times",
        first.stops.len(),
        second.stops.len()
    );
    let stack = |(ours, theirs): (&Vec<Frame>, &Vec<Frame>)| {
        align(ours, theirs).into_iter().map(|(frame, twin)| confirmed(frame, twin)).collect()
    };
    let line = |(place, (clock, frame)): (&String, &(u64, Frame))| {
        Some((place.clone(), (*clock, confirmed(frame, Some(reached(second, place, *clock)?)))))
    };
    Ok(Recording {
        stops: first.stops.iter().zip(&second.stops).map(stack).collect(),
        lines: first.lines.iter().filter_map(line).collect(),
    })
}

/// The innermost frame at the first stop on a line, if that came when it should.
fn reached<'a>(recording: &'a Recording, place: &str, clock: u64) -> Option<&'a Frame> {
    recording.lines.get(place).filter(|line| line.0 == clock).map(|line| &line.1)
}

pub fn at_probes(truth: &Recording, shown: &Recording) -> Result<Score> {
    ensure!(
        truth.stops.len() == shown.stops.len(),
        "it stops {} times, and the references {}",
        shown.stops.len(),
        truth.stops.len()
    );
    Ok(Score::of(truth.stops.iter().zip(&shown.stops).flat_map(|(expected, shown)| align(expected, shown))))
}

/// Also the lines whose breakpoints were not hit in time. Their variables count as missing.
pub fn at_lines<'a>(truth: &'a Recording, shown: &Recording) -> (Score, Vec<&'a str>) {
    let twin =
        |place: &str, (clock, frame): &(u64, Frame)| reached(shown, place, *clock).filter(|twin| twin.0 == frame.0);
    let missed = truth.lines.iter().filter(|(place, line)| twin(place, line).is_none()).map(|(place, _)| &**place);
    (Score::of(truth.lines.iter().map(|(place, line)| (&line.1, twin(place, line)))), missed.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(frames: &[(&str, u32, &str)]) -> Recording {
        let frame = |&(function, line, value): &(&str, u32, &str)| {
            let parts = [(String::new(), value.to_owned())].into_iter().filter(|part| !part.1.is_empty()).collect();
            (function.to_owned(), line, [("x:1".to_owned(), parts)].into())
        };
        Recording { stops: vec![frames.iter().map(frame).collect()], lines: BTreeMap::new() }
    }

    #[test]
    fn values_are_right_wrong_or_missing_and_garbage_does_not_count() {
        let first = stack(&[("f", 2, "1"), ("g", 5, "2"), ("f", 3, "3"), ("h", 7, "4"), ("main", 9, "170")]);
        let second = stack(&[("f", 2, "1"), ("g", 5, "2"), ("f", 3, "3"), ("h", 7, "4"), ("main", 9, "0")]);
        let shown = stack(&[("g", 5, "8"), ("f", 3, "3"), ("h", 7, ""), ("main", 9, "5")]);
        let score = at_probes(&truth(&first, &second).unwrap(), &shown).unwrap();
        assert_eq!(score.percentages(), [25.0, 25.0]);
        assert_eq!(score.faults, ["g line 5: x:1 is 2, shown as 8"]);
    }
}
