//! The small networks that adversarial methods put on the features. They learn by SGD.
//!
//! Heads of one shape run together, and each runs on the whole batch. Which images a head learns from is told by
//! weights and not by shapes, so every step is the same program.

use rand::RngExt;

use super::{Allocator, LAYER};
use crate::engine::{
    Backend, CrossEntropy, Element, Machine, Matmul, Matrix, Multiply, Program, Rectify, ScaleRows,
    Sgd, Span,
};
use crate::nn::model::Midway;
use crate::nn::training::Recipe;
use crate::util::error::Result;
use crate::util::random::{self, Stream};

/// Linear layers with ReLU between them, and dropout before the last.
pub struct Shape {
    /// How many heads have this shape.
    pub heads: usize,
    /// Of the layers' outputs.
    pub widths: Vec<usize>,
    /// The factor of Xavier's uniform initialisation.
    pub gain: f32,
    /// The share that is dropped.
    pub dropout: f32,
}

/// What one image is to one head.
#[derive(Clone, Copy, Default)]
pub struct Term {
    /// What the head should answer.
    pub class: usize,
    /// Of the image's cross-entropy in the head's loss.
    pub weight: f32,
    /// Whether the head learns from it.
    pub teaches: bool,
    /// The factor of the gradient that it passes back to the trunk.
    pub to_trunk: f32,
}

/// The same tensor of every head, end to end.
struct Tensor {
    values: Span,
    gradients: Span,
    momenta: Span,
}

/// The same linear layer of every head.
struct Layer {
    inputs: usize,
    outputs: usize,
    /// `[head][output][input]`.
    weights: Tensor,
    biases: Tensor,
    /// `[head][image][output]`, as are the gradients.
    activations: Span,
    gradient: Span,
    /// The gradient, with each row scaled by what that image is to that head.
    scaled_gradient: Span,
}

/// Some heads of one shape, with their buffers on a device.
pub struct Heads {
    count: usize,
    layers: Vec<Layer>,
    dropout: f32,
    momentum: f32,
    weight_decay: f32,
    ones: Span,
    /// Each head's gradient of the features.
    feature_gradients: Span,
    /// Never read: a recorded loss is the classifier's alone.
    loss: Span,
    // What the host writes for each step.
    targets: Span,
    teaches: Span,
    to_trunk: Span,
    dropout_factors: Span,
    rate: Span,
    /// Whether each head has any image to learn from.
    active: Span,
}

impl Tensor {
    fn new(machine: &mut Machine, values: &[f32]) -> Result<Self> {
        Ok(Self {
            values: machine.upload(Element::Float, values)?,
            gradients: machine.keep(Element::Float, values.len())?,
            momenta: machine.keep(Element::Float, values.len())?,
        })
    }
}

impl Heads {
    /// Draws their weights. They learn with the recipe's momentum and weight decay.
    pub fn new(
        allocator: &mut Allocator,
        recipe: &Recipe,
        shape: &Shape,
        random: &mut Stream,
    ) -> Result<Self> {
        let rows = shape.heads * allocator.capacity;
        let mut layers = Vec::new();
        let mut inputs = allocator.features;
        for &outputs in &shape.widths {
            let bound = shape.gain * (6.0 / (inputs + outputs) as f32).sqrt();
            let weights: Vec<_> = (0..shape.heads * outputs * inputs)
                .map(|_| random.random_range(-bound..bound))
                .collect();
            layers.push(Layer {
                inputs,
                outputs,
                weights: Tensor::new(allocator.machine, &weights)?,
                biases: Tensor::new(allocator.machine, &vec![0.0; shape.heads * outputs])?,
                activations: allocator.floats(rows * outputs)?,
                gradient: allocator.floats(rows * outputs)?,
                scaled_gradient: allocator.floats(rows * outputs)?,
            });
            inputs = outputs;
        }
        let last = layers.last().expect("a head has layers");
        Ok(Self {
            count: shape.heads,
            dropout: shape.dropout,
            momentum: recipe.momentum as f32,
            weight_decay: recipe.weight_decay as f32,
            ones: allocator.machine.upload(
                Element::Float,
                &vec![1.0; allocator.capacity.max(shape.heads)],
            )?,
            feature_gradients: allocator.floats(rows * allocator.features)?,
            loss: allocator.floats(1)?,
            targets: allocator.floats(rows * last.outputs)?,
            teaches: allocator.floats(rows)?,
            to_trunk: allocator.floats(rows)?,
            dropout_factors: allocator.floats(rows * last.inputs)?,
            rate: allocator.floats(1)?,
            active: allocator.floats(shape.heads)?,
            layers,
        })
    }

    fn last(&self) -> &Layer {
        self.layers.last().expect("a head has layers")
    }

    /// Each layer's weights and biases, and then their momenta.
    pub fn state(&self) -> Vec<Span> {
        let tensors = self.tensors();
        let values = tensors.iter().map(|tensor| tensor.values);
        values
            .chain(tensors.iter().map(|tensor| tensor.momenta))
            .collect()
    }

    fn tensors(&self) -> Vec<&Tensor> {
        self.layers
            .iter()
            .flat_map(|layer| [&layer.weights, &layer.biases])
            .collect()
    }

    /// Describes the next step. `terms` has every image for the first head, then for the second, and so on.
    pub fn feed(
        &self,
        backend: &mut dyn Backend,
        terms: &[Term],
        rate: f32,
        random: &mut Stream,
    ) -> Result<()> {
        let classes = self.last().outputs;
        let mut targets = vec![0.0; terms.len() * classes];
        for (row, term) in targets.chunks_mut(classes).zip(terms) {
            row[term.class] = term.weight;
        }
        let teaches: Vec<_> = terms.iter().map(|term| f32::from(term.teaches)).collect();
        let to_trunk: Vec<_> = terms.iter().map(|term| term.to_trunk).collect();
        // As in PyTorch, a head that gets no gradient is left alone.
        let of_each_head = terms.chunks(terms.len() / self.count);
        let active: Vec<_> = of_each_head
            .map(|own| f32::from(own.iter().any(|term| term.teaches)))
            .collect();
        backend.write(self.targets.first(targets.len()), &targets)?;
        backend.write(self.teaches.first(terms.len()), &teaches)?;
        backend.write(self.to_trunk.first(terms.len()), &to_trunk)?;
        backend.write(self.active, &active)?;
        backend.write(self.rate, &[rate])?;
        if self.dropout > 0.0 {
            let factors = random::dropout(random, terms.len() * self.last().inputs, self.dropout);
            backend.write(self.dropout_factors.first(factors.len()), &factors)?;
        }
        Ok(())
    }

    /// Runs the heads, updates them, and writes their gradient of the features, or with `accumulate` adds it.
    pub fn compile(&self, program: &mut Program, midway: Midway, accumulate: bool) {
        let step = HeadStep {
            heads: self,
            midway,
            rows: self.count * midway.batch,
        };
        step.forward(program);
        step.backward(program);
        step.pass_to_trunk(program, accumulate);
        for tensor in self.tensors() {
            let update = Sgd {
                parameters: tensor.values,
                gradients: tensor.gradients,
                momenta: tensor.momenta,
                rate: self.rate,
                momentum: self.momentum,
                weight_decay: self.weight_decay,
                active: Some(self.active),
            };
            program.push(LAYER, update);
        }
    }
}

/// The heads' buffers, cut to one size of batch.
struct HeadStep<'a> {
    heads: &'a Heads,
    midway: Midway,
    /// One for each head and image.
    rows: usize,
}

impl HeadStep<'_> {
    fn cut(&self, span: Span, width: usize) -> Span {
        span.first(self.rows * width)
    }

    /// What a layer reads. All heads share the first layer's.
    fn input_of(&self, index: usize) -> Span {
        match index
            .checked_sub(1)
            .map(|before| &self.heads.layers[before])
        {
            Some(before) => self.cut(before.activations, before.outputs),
            None => self.midway.features,
        }
    }

    /// Applies the dropout to the input of a layer, or to that input's gradient, if the layer has any.
    fn drop_out(&self, program: &mut Program, index: usize, output: Span) {
        if self.heads.dropout > 0.0 && index + 1 == self.heads.layers.len() {
            program.push(
                LAYER,
                Multiply {
                    factors: self.heads.dropout_factors.first(output.len),
                    output,
                },
            );
        }
    }

    fn forward(&self, program: &mut Program) {
        let batch = self.midway.batch;
        let ones = Matrix::plain(self.heads.ones.first(batch));
        for (index, layer) in self.heads.layers.iter().enumerate() {
            let input = self.input_of(index);
            if index > 0 {
                program.push(
                    LAYER,
                    Rectify {
                        gate: None,
                        values: input,
                    },
                );
                self.drop_out(program, index, input);
            }
            let output = self.cut(layer.activations, layer.outputs);
            let biases = Matrix::plain(layer.biases.values);
            let weights = Matrix::transposed(layer.weights.values);
            program.push(
                LAYER,
                Matmul::new([batch, 1, layer.outputs], ones, biases, output),
            );
            let product = Matmul::new(
                [batch, layer.inputs, layer.outputs],
                Matrix::plain(input),
                weights,
                output,
            );
            program.push(LAYER, product.accumulating());
        }
    }

    fn backward(&self, program: &mut Program) {
        let batch = self.midway.batch;
        let last = self.heads.last();
        let loss = CrossEntropy {
            classes: last.outputs,
            logits: self.cut(last.activations, last.outputs),
            targets: self.cut(self.heads.targets, last.outputs),
            loss: self.heads.loss,
            gradient: self.cut(last.gradient, last.outputs),
        };
        program.push(LAYER, loss);
        let ones = Matrix::plain(self.heads.ones.first(batch));
        for (index, layer) in self.heads.layers.iter().enumerate().rev() {
            let input = self.input_of(index);
            let taught = self.scaled_gradient(program, layer, self.heads.teaches);
            let shape = [layer.outputs, batch, layer.inputs];
            let of_weights = Matmul::new(
                shape,
                Matrix::transposed(taught),
                Matrix::plain(input),
                layer.weights.gradients,
            );
            let of_biases = Matmul::new(
                [1, batch, layer.outputs],
                ones,
                Matrix::plain(taught),
                layer.biases.gradients,
            );
            program.push(LAYER, of_weights);
            program.push(LAYER, of_biases);
            if index > 0 {
                let of_input = self.cut(self.heads.layers[index - 1].gradient, layer.inputs);
                program.push(
                    LAYER,
                    self.input_gradient(layer, self.cut(layer.gradient, layer.outputs), of_input),
                );
                self.drop_out(program, index, of_input);
                program.push(
                    LAYER,
                    Rectify {
                        gate: Some(input),
                        values: of_input,
                    },
                );
            }
        }
    }

    fn pass_to_trunk(&self, program: &mut Program, accumulate: bool) {
        let first = &self.heads.layers[0];
        let passed = self.scaled_gradient(program, first, self.heads.to_trunk);
        let of_each = self.cut(self.heads.feature_gradients, first.inputs);
        program.push(LAYER, self.input_gradient(first, passed, of_each));
        let total = self.midway.feature_gradient;
        let ones = Matrix::plain(self.heads.ones.first(self.heads.count));
        let sum = Matmul::new(
            [1, self.heads.count, total.len],
            ones,
            Matrix::plain(of_each),
            total,
        );
        program.push(LAYER, Matmul { accumulate, ..sum });
    }

    fn scaled_gradient(&self, program: &mut Program, layer: &Layer, factors: Span) -> Span {
        let input = self.cut(layer.gradient, layer.outputs);
        let output = self.cut(layer.scaled_gradient, layer.outputs);
        program.push(
            LAYER,
            ScaleRows {
                factors: self.cut(factors, 1),
                input,
                output,
            },
        );
        output
    }

    fn input_gradient(&self, layer: &Layer, gradient: Span, output: Span) -> Matmul {
        let shape = [self.midway.batch, layer.outputs, layer.inputs];
        Matmul::new(
            shape,
            Matrix::plain(gradient),
            Matrix::plain(layer.weights.values),
            output,
        )
    }
}
