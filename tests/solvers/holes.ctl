; 3x3 triangular lattice of air holes with one hole filled. Every length is multiplied by SCALE.
(define-param R 0.3) (define-param SCALE 1) (define-param HANDEDNESS 1) (define-param KZ 0)
(define-param PARITY TE) (define-param OUTPUT output-dpwr)
(set! geometry-lattice (make lattice (size 3 3 no-size) (basis-size SCALE SCALE SCALE) (basis2 0.5 (* HANDEDNESS (sqrt 0.75)))))
(set! default-material (make dielectric (epsilon 12)))
(define (make-hole hole-material) (make cylinder (center 0) (radius (* R SCALE)) (height infinity) (material hole-material)))
(set! geometry (append (geometric-objects-lattice-duplicates (list (make-hole air))) (list (make-hole default-material))))
(set! resolution 16) (set! num-bands 5) (set! deterministic? true)
(set! k-points (list (vector3 0.3 0.1 KZ)))
(run-parity PARITY true OUTPUT)
(with-output-to-file "k.csv"
  (lambda () (for-each (lambda (x) (display x) (newline)) (vector->list (reciprocal->cartesian current-k)))))
