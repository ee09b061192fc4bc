; A stack of N periods. The dielectric layer of each period has a random width between 0.3 - W and 0.3 + W.
(define-param N 60)
(define-param W 0.2) ; the strength of the disorder
(define-param seed 1) ; the number of the realisation

(define generator (seed->random-state seed))
(define (make-layer index)
  (make block (center (- index (quotient N 2)))
        (size (+ 0.3 (* W (- (random 2.0 generator) 1))) infinity infinity)
        (material (make dielectric (epsilon 9)))))

(set! geometry-lattice (make lattice (size N no-size no-size)))
(set! geometry (map make-layer (iota N)))
(set-param! resolution 16)
(set! k-points (list (vector3 0.25)))
(set! num-bands (* 2 N))
(set! deterministic? true)
(set! tolerance 1e-5)
(run-tm output-dpwr)
