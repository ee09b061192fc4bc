; Three by three missing rods, with one rod between neighbours.
(define (cavity? i j) (and (even? i) (even? j) (<= (abs i) 2) (<= (abs j) 2)))
(set! geometry-lattice (make lattice (size 11 11 no-size)))
(do ((i -5 (+ i 1))) ((> i 5))
  (do ((j -5 (+ j 1))) ((> j 5))
    (if (not (cavity? i j))
      (set! geometry
        (cons (make cylinder (center i j) (radius 0.2) (height infinity) (material (make dielectric (epsilon 8.9))))
              geometry)))))
(set! resolution 8) (set! num-bands 128) (set! tolerance 1e-5) (set! k-points (list (vector3 0.25 0.15)))
(set! deterministic? true)
(run-tm output-dpwr)
