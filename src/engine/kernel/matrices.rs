//! The kernels over small matrices of floats, from which objectives are made.

use crate::engine::Span;

/// One operand of a [`Matmul`]: a matrix for each product, or one for them all. Floats, row by row.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub span: Span,
    /// Whether the product is of the stored matrix's transpose.
    pub transposed: bool,
}

impl Matrix {
    /// The matrix as it is stored.
    pub fn plain(span: Span) -> Self {
        Self {
            span,
            transposed: false,
        }
    }

    /// The stored matrix's transpose.
    pub fn transposed(span: Span) -> Self {
        Self {
            span,
            transposed: true,
        }
    }
}

/// As many products of `rows` x `depth` by `depth` x `columns` as `output` has room for. All floats.
#[derive(Clone, Debug)]
pub struct Matmul {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub left: Matrix,
    pub right: Matrix,
    /// Add to what `output` holds.
    pub accumulate: bool,
    pub output: Span,
}

impl Matmul {
    /// Checks that the spans suit the shape.
    pub fn new(
        [rows, depth, columns]: [usize; 3],
        left: Matrix,
        right: Matrix,
        output: Span,
    ) -> Self {
        let product = Self {
            rows,
            depth,
            columns,
            left,
            right,
            accumulate: false,
            output,
        };
        let count = product.count();
        assert_eq!(output.len, count * rows * columns);
        let has_one_or_all =
            |matrix: Matrix, len: usize| matrix.span.len == len || matrix.span.len == count * len;
        assert!(has_one_or_all(left, rows * depth));
        assert!(has_one_or_all(right, depth * columns));
        product
    }

    /// The same product, added to what `output` holds.
    pub fn accumulating(self) -> Self {
        Self {
            accumulate: true,
            ..self
        }
    }

    /// The number of products.
    pub fn count(&self) -> usize {
        self.output.len / (self.rows * self.columns)
    }

    /// The distance from one product's left matrix to the next one's.
    pub fn left_stride(&self) -> usize {
        let len = self.rows * self.depth;
        if self.left.span.len == len { 0 } else { len }
    }

    /// The distance from one product's right matrix to the next one's.
    pub fn right_stride(&self) -> usize {
        let len = self.depth * self.columns;
        if self.right.span.len == len { 0 } else { len }
    }
}

/// Multiplies each row by its own factor. All floats.
#[derive(Clone, Debug)]
pub struct ScaleRows {
    pub factors: Span,
    pub input: Span,
    pub output: Span,
}

/// Zeroes floats in place where `gate` is not positive. With no gate they are their own, which is ReLU.
#[derive(Clone, Debug)]
pub struct Rectify {
    pub gate: Option<Span>,
    pub values: Span,
}

/// The softmax of each row, and its logarithm. All floats.
#[derive(Clone, Debug)]
pub struct Softmax {
    pub width: usize,
    pub input: Span,
    pub logarithms: Span,
    pub shares: Span,
}
