//! How a solve of a Poisson model ends before its minimiser, whatever the method.

use crate::objective::{Review, Verdict};
use crate::{Error, Model, Reason, UserError};

pub struct Ending<'m> {
    model: &'m dyn Model,
    iterations: Option<usize>,
    /// Whether the minimiser is amplified noise, and the running method does not stop before it by itself.
    pub needs_target: bool,
    /// The objective at the default method's choice.
    target: Option<f64>,
}

impl<'m> Ending<'m> {
    pub fn new(model: &'m dyn Model, iterations: Option<usize>, is_penalised: bool) -> Self {
        Self { model, iterations, needs_target: !is_penalised, target: None }
    }

    pub fn review(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
        let here =
            |reason, message| Some(Verdict { reason, message, choice: Some((run.x.to_vec(), run.fun)), warning: None });
        if let Some(iterations) = self.iterations {
            return Ok(match run.ending {
                None if run.k >= iterations => {
                    here(Reason::Completed, format!("ran the {iterations} iterations asked for"))
                }
                Some(Reason::Stalled) => {
                    here(Reason::Completed, format!("x came to rest after {} of the {iterations} iterations", run.k))
                }
                _ => None,
            });
        }
        if !(self.needs_target && run.default_stopping) || run.ending.is_some() {
            return Ok(None);
        }
        let target = match self.target {
            Some(target) => target,
            None => *self.target.insert(self.default_choice()?),
        };
        let message = "stopped on fitting the counts as well as the x of least estimated error does: what is left is \
                       mostly white noise; to go on, set a tolerance or a number of iterations";
        Ok(if run.fun <= target { here(Reason::Whitened, message.into()) } else { None })
    }

    fn default_choice(&self) -> Result<f64, Error> {
        Ok(crate::solve(self.model).run()?.fun)
    }
}
