//! The crate as a program outside it meets it: setters, saved results, errors and the objective's hooks.

use cycloid::flow::Flow;
use cycloid::formula::Formula;
use cycloid::model::{Loss, Portfolio, Regression};
use cycloid::objective::{Bound, Certificate, Costs, Homogeneous, Review, Structure, Verdict};
use cycloid::{Counts, Domain, Error, Model, Objective, Options, Reason, Solver, Threads, UserError};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn banana() -> Solver<'static> {
    cycloid::minimize(Formula::parse("100*(y-x^2)^2 + (1-x)^2").unwrap(), &[-1.2, 1.0])
}

#[test]
fn setters_and_options_may_come_in_any_order() {
    let mut options = Options::default();
    options.keep_iterates = true;
    for solver in [banana().max_iterations(3).options(options.clone()), banana().options(options).max_iterations(3)] {
        let solution = solver.run().unwrap();
        assert_eq!((solution.nit, solution.trace.x.len()), (3, 8));
    }
    assert_eq!(banana().max_evaluations(5).run().unwrap().reason, Reason::MaxEvaluations);
    assert_eq!(banana().max_time(0.0).run().unwrap().reason, Reason::MaxTime);
}

/// The JSON of a result, which must read back as the same.
#[track_caller]
fn saved<T: Serialize + DeserializeOwned + std::fmt::Debug>(result: &T) -> String {
    let text = serde_json::to_string(result).unwrap();
    assert_eq!(format!("{:?}", serde_json::from_str::<T>(&text).unwrap()), format!("{result:?}"));
    let bytes = postcard::to_stdvec(result).unwrap();
    assert_eq!(format!("{:?}", postcard::from_bytes::<T>(&bytes).unwrap()), format!("{result:?}"));
    text
}

#[test]
fn results_survive_json_with_their_nans_and_infinities() {
    let text = saved(&banana().max_iterations(2).run().unwrap());
    assert!(text.contains(r#""reason":"max-iterations""#) && text.contains(r#""gap":["NaN""#), "{text}");

    let counts = Regression::builder(Loss::Poisson, &[[0.0], [0.0], [1.0], [1.0]], &[2.0, 3.0, 7.0, 8.0]);
    let model = counts.build().unwrap();
    let fit = cycloid::solve(&model).run().unwrap();
    assert!(saved(&model.inference(&fit.x, &Threads::default()).unwrap()).contains(r#""degrees":"inf""#));

    let bowl = Formula::parse("x^2/2").unwrap();
    saved(&Flow::new(bowl.clone()).run(&[1.0], &[0.0, 1.0]).unwrap());
    saved(&cycloid::sample::function(bowl, &[0.0]).draws(4).warmup(20).run().unwrap());
}

#[test]
fn errors_carry_what_was_found() {
    let Err(Error::UnknownName { kind, name, choices, .. }) = banana().method("nestrov").run() else { panic!() };
    assert!(kind == "method" && name == "nestrov" && choices.contains(&"nesterov"));

    let outside = banana().domain(Domain::Orthant).run().unwrap_err();
    assert!(outside.is_input() && matches!(outside, Error::OutsideDomain { entry: Some(0), .. }), "{outside:?}");

    let linear =
        |features: &[[f64; 2]], target: &[f64]| Regression::builder(Loss::Linear, features, target).build().err();
    let short = linear(&[[1.0, 2.0], [3.0, 5.0]], &[1.0]);
    assert!(matches!(short, Some(Error::WrongLength { found: 1, expected: 2, .. })), "{short:?}");
    let hole = linear(&[[1.0, 2.0], [f64::NAN, 5.0]], &[1.0, 2.0]);
    assert!(matches!(hole, Some(Error::NotFinite { row: 1, column: Some(0), .. })), "{hole:?}");
}

/// Passes on all that a model's objective offers.
struct Wrapper<'m>(Box<dyn Objective + Send + 'm>);

impl Objective for Wrapper<'_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        self.0.eval(x, grad)
    }

    fn is_convex(&self) -> bool {
        self.0.is_convex()
    }

    fn certificate(&self) -> Certificate {
        self.0.certificate()
    }

    fn lower_bound(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        self.0.lower_bound(x, fun, grad)
    }

    fn review(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
        self.0.review(run)
    }

    fn extra_work(&self) -> Counts {
        self.0.extra_work()
    }

    fn structure(&mut self) -> Option<Structure<'_>> {
        self.0.structure()
    }
}

#[test]
fn a_wrapper_keeps_the_method_of_the_model_inside_it() {
    let model = Regression::builder(Loss::Poisson, &[[0.0], [1.0], [2.0]], &[1.0, 4.0, 6.0]).l2(0.1).build().unwrap();
    let own = cycloid::solve(&model).run().unwrap();
    let wrapped = cycloid::minimize(Wrapper(model.objective(&Threads::default())), &model.start()).run().unwrap();
    assert!(wrapped.success() && (wrapped.fun - own.fun).abs() < 1e-7, "{}", wrapped.message);
    assert_eq!(wrapped.method, own.method);
}

/// f(x) = −Σ pᵢ log xᵢ, which is least at x = p.
struct CrossEntropy([f64; 3]);

impl Objective for CrossEntropy {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        grad.into_iter().flatten().enumerate().for_each(|(i, slope)| *slope = -self.0[i] / x[i]);
        Ok(self.0.iter().zip(x).map(|(p, x)| -p * x.ln()).sum())
    }

    fn certificate(&self) -> Certificate {
        Certificate::Cheap
    }

    fn lower_bound(&mut self, _: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        let steepest = grad.iter().fold(0.0, |most: f64, slope| most.max(-slope));
        Ok(Some(Bound::new(fun - steepest.ln(), fun)))
    }

    fn structure(&mut self) -> Option<Structure<'_>> {
        Some(Structure::homogeneous(self))
    }
}

impl Homogeneous for CrossEntropy {
    fn degree(&self) -> f64 {
        1.0
    }

    fn hessian(&mut self, x: &[f64], columns: &[usize], hessian: &mut [f64]) -> Result<(), UserError> {
        hessian.fill(0.0);
        for (place, &j) in columns.iter().enumerate() {
            hessian[place * (columns.len() + 1)] = self.0[j] / (x[j] * x[j]);
        }
        Ok(())
    }

    fn costs(&self, columns: usize) -> Costs {
        Costs { gradient: 3.0, hessian: columns as f64 }
    }
}

#[test]
fn an_outside_likelihood_gets_the_method_of_the_built_in_ones() {
    let shares = [0.2, 0.3, 0.5];
    let solution = cycloid::minimize(CrossEntropy(shares), &[1.0 / 3.0; 3]).domain(Domain::Simplex).run().unwrap();
    assert!(solution.success() && solution.x.iter().zip(shares).all(|(x, share)| (x - share).abs() < 1e-6));
    let built_in = cycloid::solve(&Portfolio::new(&[[1.0, 3.0], [1.0, 0.0]]).unwrap()).run().unwrap();
    assert_eq!(solution.method, built_in.method);
}

#[test]
fn an_objective_can_end_its_own_run() {
    struct GoodEnough(Formula);

    impl Objective for GoodEnough {
        fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
            Objective::eval(&mut self.0, x, grad)
        }

        fn review(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
            Ok((run.fun < 1.0).then(|| Verdict::new(Reason::Stopped, "below 1".into())))
        }
    }

    let objective = GoodEnough(Formula::parse("100*(y-x^2)^2 + (1-x)^2").unwrap());
    let solution = cycloid::minimize(objective, &[-1.2, 1.0]).run().unwrap();
    assert_eq!((solution.reason, solution.message.as_str()), (Reason::Stopped, "below 1"));
}
