; N x N dielectric rods in air, TM. One row is a waveguide of thinner rods, and its middle rod is missing.
(define-param N 7)
(define-param R 0.2)
(define-param defects? true) ; false, with N=1: the perfect crystal

(set! geometry-lattice (make lattice (size N N no-size)))
(set! resolution 16)

(define (rod i j r)
  (make cylinder (center i j) (radius r) (height infinity) (material (make dielectric (epsilon 12)))))
(define (rods-at i j)
  (cond ((not (and defects? (= j 0))) (list (rod i j R)))
        ((= i 0) '())
        (else (list (rod i j 0.14)))))
(define (for-cells f) (apply append (map f (iota N (- (quotient N 2))))))
(set! geometry (for-cells (lambda (i) (for-cells (lambda (j) (rods-at i j))))))

; A supercell needs one k-point. The perfect crystal needs a path, to show its gaps.
(set! k-points
  (if defects? (list (vector3 0.2 0.3))
      (interpolate 8 (list (vector3 0) (vector3 0.5) (vector3 0.5 0.5) (vector3 0)))))
(set! num-bands (+ (* N N) 10))
(set! deterministic? true)
(if defects? (run-tm output-dpwr) (run-tm))
