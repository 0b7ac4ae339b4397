//! Every operation, on random sets, against enumeration and against isl.

use std::process::Command;

use fastrand::Rng;
use limpid_presburger::*;

const VARS: [Var; 3] = [Var(0), Var(1), Var(2)];
const REACH: i64 = 4;

type Point = [i64; 3];

fn points() -> impl Iterator<Item = Point> {
    let axis = || -REACH - 1..=REACH + 1;
    axis().flat_map(move |x| axis().flat_map(move |y| axis().map(move |z| [x, y, z])))
}

fn has(set: &Set, point: Point) -> bool {
    set.contains(|var| point[var.0 as usize].into())
}

fn random_affine(rng: &mut Rng, largest: i64) -> Affine {
    let constant = Affine::from(rng.i64(-8..=8));
    VARS.iter().fold(constant, |sum, &var| &sum + &(&Affine::from(var) * rng.i64(-largest..=largest)))
}

/// The constraints of a random system, with `bounded` variables kept within reach.
fn random_constraints(rng: &mut Rng, bounded: &[Var], largest: i64) -> Vec<Constraint> {
    let limits = bounded.iter().flat_map(|&var| [1, -1].map(|sign| &Affine::from(var) * sign + REACH));
    let mut constraints: Vec<_> = limits.map(Constraint::non_negative).collect();
    for _ in 0..rng.usize(1..=3) {
        let kind = match rng.u8(..8) {
            0 => Kind::Zero,
            1 => Kind::MultipleOf(rng.i64(1..=4).into()),
            _ => Kind::NonNegative,
        };
        constraints.push(Constraint { expr: random_affine(rng, largest), kind });
    }
    constraints
}

fn random_set(rng: &mut Rng, bounded: &[Var], largest: i64) -> Set {
    (0..rng.usize(1..=2)).map(|_| random_constraints(rng, bounded, largest).into_iter().collect::<System>()).collect()
}

fn ample() -> Budget {
    Budget::new(1 << 32)
}

#[track_caller]
fn assert_points(set: &Set, expected: impl Fn(Point) -> bool, seed: u64) {
    assert_eq!(points().find(|&point| has(set, point) != expected(point)), None, "seed {seed}");
}

#[test]
fn systems_agree_with_enumeration() -> Result<()> {
    for seed in 0..1500 {
        let (rng, budget) = (&mut Rng::with_seed(seed), &ample());
        let constraints = random_constraints(rng, &VARS, 1 + seed as i64 % 7);
        let satisfies = |point: &Point| constraints.iter().all(|rule| rule.holds(|var| point[var.0 as usize].into()));
        let members: Vec<Point> = points().filter(satisfies).collect();
        let system: System = constraints.iter().cloned().collect();
        assert_eq!(system.is_empty(budget)?, members.is_empty(), "seed {seed}");
        let first = members.first().map_or(Optimum::Empty, |point| Optimum::At(point.map(Int::from).to_vec()));
        assert_eq!(system.least_point(&VARS, budget)?, first, "seed {seed}");
        let objective = random_affine(rng, 5);
        let least = members.iter().map(|point| objective.evaluate(|var| point[var.0 as usize].into())).min();
        assert_eq!(system.minimum(&objective, budget)?, least.map_or(Optimum::Empty, Optimum::At), "seed {seed}");
        let (shadow, is_exact) = system.clone().shadow(&|var| var == VARS[2], budget)?;
        let shadow = Set::from(shadow);
        assert!(members.iter().all(|&point| has(&shadow, point)), "seed {seed}");
        if is_exact {
            assert_points(&shadow, |point| members.iter().any(|member| member[..2] == point[..2]), seed);
        }
    }
    Ok(())
}

#[test]
fn sets_agree_with_enumeration() -> Result<()> {
    let axis = || -REACH..=REACH;
    for seed in 0..150 {
        let (rng, budget) = (&mut Rng::with_seed(seed), &ample());
        let (left, right) = (random_set(rng, &VARS, 3), random_set(rng, &VARS, 3));
        assert_points(&left.intersect(&right, budget)?, |point| has(&left, point) && has(&right, point), seed);
        let difference = left.subtract(&right, budget)?;
        assert_points(&difference, |point| has(&left, point) && !has(&right, point), seed);
        assert_points(&difference.coalesce(budget)?, |point| has(&difference, point), seed);
        let projected = left.project(&|var| var != VARS[0], budget)?;
        assert_points(&projected, |[x, ..]| axis().any(|y| axis().any(|z| has(&left, [x, y, z]))), seed);
        let relation = Relation { inputs: VARS[..2].to_vec(), outputs: VARS[2..].to_vec(), pairs: right.clone() };
        let least = relation.lexicographic_minimum(budget)?.pairs;
        assert_points(&least, |[x, y, z]| axis().find(|&z| has(&right, [x, y, z])) == Some(z), seed);
    }
    Ok(())
}

#[test]
fn relations_compose_and_divide() -> Result<()> {
    let ([x, y, z], budget) = (VARS, &ample());
    let shifted_double = Relation::function(vec![x], &Set::universe(), &[(y, &Affine::from(x) * 2 - 1)]);
    let third = Relation { inputs: vec![y], outputs: vec![z], pairs: Set::division(z, &y.into(), 3) };
    assert_points(&shifted_double.then(&third, budget)?.pairs, |[x, _, z]| z == (2 * x - 1).div_euclid(3), 0);
    assert_points(&shifted_double.image(&Set::universe(), budget)?, |[_, y, _]| y % 2 != 0, 0);
    assert_points(&shifted_double.inverse().domain(budget)?, |[_, y, _]| y % 2 != 0, 0);
    Ok(())
}

#[test]
fn neighbours_coalesce() -> Result<()> {
    let x = Affine::from(VARS[0]);
    let between = |low: i64, high: i64| -> System {
        [Constraint::at_most(&low.into(), &x), Constraint::at_most(&x, &high.into())].into_iter().collect()
    };
    let set: Set = [between(0, 0), between(5, 9), between(1, 4), between(11, 12)].into_iter().collect();
    assert_eq!(set.coalesce(&ample())?.parts().len(), 2);
    Ok(())
}

#[test]
fn numbers_widen_and_budgets_end() -> Result<()> {
    let [x, y, z] = VARS.map(Affine::from);
    let chain = [(&Affine::from(i64::MAX), &x), (&(&x * i64::MAX), &y), (&(&y * i64::MAX), &z)]
        .map(|(less, greater)| Constraint::at_most(less, greater));
    let system: System = chain.into_iter().collect();
    let largest = Int::from(i64::MAX);
    assert_eq!(system.minimum(&z, &ample())?, Optimum::At(&(&largest * &largest) * &largest));
    assert_eq!(system.minimum(&-&z, &ample())?, Optimum::Unbounded);
    assert_eq!(system.minimum(&z, &Budget::new(5)), Err(Exhausted));
    Ok(())
}

/// Here the first variable is a parameter without bounds, which enumeration cannot cover.
#[test]
fn parametric_sets_agree_with_isl() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let (oracle, questions) = (directory.path().join("oracle"), directory.path().join("questions"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/isl_oracle.c");
    let built = Command::new("gcc").args([source, "-lisl", "-o"]).arg(&oracle).status();
    assert!(built.is_ok_and(|status| status.success()), "this test needs gcc and libisl-dev");
    let text = |set: &Set| format!("[x0] -> {{ [x1, x2] : {} }}", set.text(&|var| format!("x{}", var.0)));
    let mut asked = Vec::new();
    for seed in 0..60 {
        let (rng, budget) = (&mut Rng::with_seed(seed), &ample());
        let (free, other, bounded) = (random_set(rng, &[], 3), random_set(rng, &[], 3), random_set(rng, &VARS[1..], 2));
        for (operation, operand, result) in [
            ("subtract", &free, free.subtract(&other, budget)?),
            ("project", &free, free.project(&|var| var == VARS[2], budget)?),
            ("coalesce", &free, free.coalesce(budget)?),
            ("lexmin", &bounded, bounded.lexicographic_minimum(&VARS[1..], budget)?),
        ] {
            asked.push(format!("{operation}\n{}\n{}\n{}\n", text(operand), text(&other), text(&result)));
        }
    }
    std::fs::write(&questions, asked.concat()).unwrap();
    let answers = Command::new(oracle).stdin(std::fs::File::open(questions).unwrap()).output().unwrap().stdout;
    let answers = String::from_utf8(answers).unwrap();
    assert_eq!(answers.lines().count(), asked.len());
    answers.lines().zip(asked).for_each(|(answer, question)| assert_eq!(answer, "same", "{question}"));
    Ok(())
}
