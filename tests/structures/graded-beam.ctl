; A nanobeam cavity of one period throughout: the holes' area falls as a parabola from the middle.
(define-param holes 12)  ; on each side
(define (radius-of i) (* 0.25 (sqrt (- 1.9 (* 0.9 (sqr (/ i holes)))))))
(define (hole x) (make cylinder (center x) (radius (radius-of (abs x))) (height infinity) (material air)))
(set! geometry-lattice (make lattice (size (* 2 holes) 4 no-size)))
(set! geometry
  (cons (make block (center 0) (size infinity 1.6 infinity) (material (make dielectric (epsilon 9))))
        (map hole (iota (* 2 holes) (- 0.5 holes)))))
(set! resolution 12) (set! num-bands 34) (set! k-points (list (vector3 0)))
(set! deterministic? true) (set! tolerance 1e-5)
(run-te-yodd output-dpwr)
